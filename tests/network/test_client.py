"""The one HTTP client, against a server that answers with the bytes that a test gives it."""

import asyncio
import gzip
from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest
from yarl import URL

from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net.http import HttpClient, is_event_stream, read_body

pytestmark = pytest.mark.anyio

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
PACKED = gzip.compress(b"hello")
HANG_UP = b"<hang up>"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def answering(*answers):
    seen, left = SimpleNamespace(heads=[], connections=0), list(answers)

    async def serve(reader, writer):
        seen.connections += 1
        try:
            while True:
                seen.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write((answer := left.pop(0)).removesuffix(HANG_UP))
                if answer.endswith(HANG_UP):
                    return
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, OSError):
            return
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, aclosing(HttpClient()) as client:
        url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/a%20b?c=d#e")
        seen.send = lambda method="GET", headers=None, body=None: client.send(method, url, headers or {}, body)
        yield seen


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        (HELLO, 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO, 1),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", 1),
        (OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(PACKED), PACKED), 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", 2),
        (b"HTTP/1.0 200 OK\r\n\r\nhello" + HANG_UP, 2),
    ],
    ids=["plain", "interim", "chunked", "gzip", "closing", "until the end"],
)
async def test_each_framing_is_read_and_its_connection_kept_if_it_can_be(answer, connections):
    async with answering(answer, answer) as server:
        assert [await read_body(await server.send()) for _ in range(2)] == [b"hello"] * 2
    assert server.connections == connections


async def test_a_request_has_the_usual_headers_once_and_frames_its_own_body():
    async with answering(OK + b"Content-Length: 5\r\n\r\n", HELLO) as server:
        assert await read_body(await server.send("HEAD", {"content-length": "9"})) == b""
        await read_body(await server.send("DELETE", {"accept": "text/plain", "transfer-encoding": "chunked"}))
    head, delete = (it.lower().split("\r\n") for it in server.heads)
    assert (head[0], [it for it in head if it.startswith("content-")]) == ("head /a%20b?c=d http/1.1", [])
    told = [it for it in delete if it.startswith(("accept:", "content-length:", "transfer-encoding:"))]
    assert told == ["accept: text/plain", "content-length: 0"]


@pytest.mark.parametrize("headers", [{"a": "b\r\nc: d"}, {"a\nb": "c"}, {"a": "b\0"}, {"a": "\ud800"}])
async def test_a_header_that_is_not_one_line_of_text_is_not_sent(headers):
    async with answering(HELLO) as server:
        with pytest.raises(Fault, match="cannot be sent") as failure:
            await server.send(headers=headers)
    assert (failure.value.sent, server.heads) == (False, [])


@pytest.mark.parametrize("answer", [b"", b"nonsense\r\n\r\n", HELLO[:-2]], ids=["none", "no HTTP", "cut off"])
async def test_a_request_whose_answer_breaks_off_may_have_arrived_and_is_not_sent_again(answer):
    async with answering(HELLO, answer + HANG_UP, HELLO) as server:
        await read_body(await server.send())
        with pytest.raises(Dropped) as failure:
            await read_body(await server.send("PUT"))
    assert (failure.value.sent, len(server.heads)) == (True, 2)


async def test_the_rest_of_an_abandoned_answer_reaches_no_later_request():
    async with answering(HELLO[:-2], HELLO) as server:
        abandoned = await server.send()
        reading = asyncio.create_task(read_body(abandoned))
        abandoned.close()
        assert await read_body(await server.send()) == b"hello"
        with pytest.raises(Dropped):
            await reading
    assert server.connections == 2


async def test_a_connection_whose_request_was_answered_before_it_was_sent_whole_is_not_kept():
    async with answering(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", HELLO) as server:
        assert (await server.send("POST", body=bytes(40_000_000))).status == 413
        assert await read_body(await server.send()) == b"hello"
    assert server.connections == 2


@pytest.mark.parametrize("rest", [b"", b"; charset=utf-8", b" charset=utf-8", b", text/event-stream"])
async def test_an_event_stream_is_known_by_how_its_type_begins(rest):
    async with answering(OK + b"Content-Type: Text/Event-Stream%b\r\nContent-Length: 0\r\n\r\n" % rest) as server:
        assert is_event_stream(await server.send())
