"""The stdio transport: one child process, a JSON-RPC message to a line."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from typing import cast

from mcp.client.stdio import get_default_environment

from registry.policy.text.jsontext import Json
from registry.upstreams.faults import Dropped, Fault, redact, secrets_of
from registry.upstreams.mcp.transport import Headers, Peer, Replies, cost_of
from registry.upstreams.net import proxies, tls, wire
from registry.upstreams.net.shares import BYTES_AS_A_MESSAGE, Pace, pace_of
from registry.upstreams.protocol import Target

GRACE_SECONDS = 1.0
STDERR_TAIL_CHARS = 2000
_STDERR_KEPT_BYTES = 64 * 1024
# Where certificates are is no secret, and on a company's network `npx` and `uvx` cannot download without them.
_TRUST_STORES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_ALSO_INHERITED = ("LANG", "LC_ALL", "TMPDIR", "TZ", *_TRUST_STORES)
# Its stdin closes however we die, SIGKILL included, and it then ends the child's whole process group.
_WATCHDOG = 'read -r _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class StdioChannel(asyncio.SubprocessProtocol):
    def __init__(self, target: Target, peer: Peer) -> None:
        self._target = target
        self._peer = peer
        self._replies = Replies(peer.receive)
        self._loop = asyncio.get_running_loop()
        self._starting: asyncio.Task[None] | None = None
        self._process: asyncio.SubprocessTransport | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._exited = asyncio.Event()
        self._open_pipes = {1, 2}
        self._fault: Fault | None = None
        self._line = bytearray()
        self._overlong = False
        self._stderr = self._unread = b""
        self._paces = {1: pace_of(target.name), 2: Pace()}
        self._resting: dict[int, asyncio.TimerHandle] = {}

    async def open(self) -> None:
        # Cancelling a start half way would lose track of the child.
        self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _start(self) -> None:
        target = self._target
        inherited = {name: os.environ[name] for name in _ALSO_INHERITED if name in os.environ}
        if authorities := tls.authority_file():
            inherited.setdefault("NODE_EXTRA_CA_CERTS", authorities)
        env = get_default_environment() | inherited | proxies.for_children() | dict(target.env)
        program, *arguments = target.command or ("",)
        try:
            if sys.platform == "win32":
                program = shutil.which(program, path=env.get("PATH")) or program
            self._process, _ = await self._loop.subprocess_exec(
                lambda: self, program, *arguments, env=env, cwd=target.cwd, start_new_session=True
            )
            self._watchdog = _watch(self._process.get_pid())
        except (OSError, ValueError) as error:
            place = f" in {target.cwd}" if target.cwd else ""
            reason = getattr(error, "strerror", None) or error
            detail = f"Could not run {program!r}{place}: {reason}. Check the command, its PATH and its folder."
            raise Fault("could not be started", detail=detail) from None

    async def exchange(self, request: Json, headers: Headers) -> Json:
        return await self._replies.reply_to(request, self.send(request, headers))

    async def send(self, message: Json, headers: Headers) -> None:
        stdin = self._stdin()
        if self._fault or stdin is None or stdin.is_closing() or self._exited.is_set():
            # Give the exit status and the last of stderr time to arrive: they are the explanation.
            await self._wait_for_exit(0.3)
            self._end()
            assert self._fault
            raise Dropped(self._fault.cause, detail=self._fault.detail)
        if stdin.get_write_buffer_size() > wire.MAX_MESSAGE_BYTES:
            raise Fault("has stopped reading its requests", detail=self.stderr_tail())
        stdin.write(wire.encode(message) + b"\n")

    def _stdin(self) -> asyncio.WriteTransport | None:
        return cast(asyncio.WriteTransport | None, self._process and self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT_BYTES:]
            self._rests(2, 1 + len(data) / BYTES_AS_A_MESSAGE)
        else:
            self._unread += data
            self._read_lines()

    def _read_lines(self) -> None:
        if 1 in self._resting:
            return
        data, start, self._unread = self._unread, 0, b""
        while (end := data.find(b"\n", start)) >= 0:
            self._extend_line(data[start:end])
            start = end + 1
            if self._rests(1, self._take_line()):
                self._unread = data[start:]
                return
        self._extend_line(data[start:])
        if self._overlong:
            self._rests(1, len(data) / BYTES_AS_A_MESSAGE)

    def _take_line(self) -> float:
        """Returns its cost."""
        line, overlong = bytes(self._line), self._overlong
        self._line, self._overlong = bytearray(), False
        if overlong:
            self._replies.too_large(line)
        elif (start := line.find(b"{")) >= 0:
            # A prompt or banner with no newline of its own may come before the message.
            return self._replies.feed(line if line.startswith(b"[{") else line[start:])
        return cost_of(line, [])

    def _rests(self, fd: int, cost: float) -> bool:
        """Stops reading a pipe for a while, if it has had its share. What a child left behind is read at once."""
        if not cost or fd in self._resting or self._exited.is_set() or not (seconds := self._paces[fd].spend(cost)):
            return False
        self._resting[fd] = self._loop.call_later(seconds, self._resume, fd)
        if pipe := self._open_pipe(fd):
            pipe.pause_reading()
        return True

    def _resume(self, fd: int) -> None:
        self._resting.pop(fd).cancel()
        if pipe := self._open_pipe(fd):
            pipe.resume_reading()
        self._read_lines()

    def _open_pipe(self, fd: int) -> asyncio.ReadTransport | None:
        pipe = cast(asyncio.ReadTransport | None, self._process and self._process.get_pipe_transport(fd))
        return None if pipe is None or pipe.is_closing() else pipe

    def _extend_line(self, piece: bytes) -> None:
        self._line += piece
        if self._overlong or len(self._line) > wire.MAX_MESSAGE_BYTES:
            self._overlong = True
            del self._line[200:-200]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if fd == 1 or self._exited.is_set():
            self._end_once_drained()

    def process_exited(self) -> None:
        self._exited.set()
        for fd in list(self._resting):
            self._resume(fd)
        self._end_once_drained()

    def _end_once_drained(self) -> None:
        # The pipes may still hold a last reply, or a grandchild may keep them open for ever.
        if self._exited.is_set() and not self._open_pipes:
            self._end()
        else:
            self._loop.call_later(0.2, self._end)

    def _end(self) -> None:
        if self._fault is None:
            status = self._process.get_returncode() if self._process else None
            if status is None:
                cause = "closed its connection"
            else:
                cause = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
            self._fault = Dropped(cause, detail=self.stderr_tail())
            self._replies.drop_all(self._fault)
            self._peer.end(self._fault)

    def stderr_tail(self) -> str:
        secrets = secrets_of(self._target)
        text: str = redact(self._stderr.decode(errors="replace"), secrets)
        if secrets and len(self._stderr) == _STDERR_KEPT_BYTES:
            text = text[len(secrets[0]) :]  # The cut may have fallen inside a secret.
        return text.strip()[-STDERR_TAIL_CHARS:]

    async def aclose(self) -> None:
        try:
            if self._starting:
                with contextlib.suppress(Fault):
                    await asyncio.shield(self._starting)
            if stdin := self._stdin():
                stdin.close()
                await self._wait_for_exit(GRACE_SECONDS)
                self._signal(force=False)
                await self._wait_for_exit(GRACE_SECONDS)
        finally:
            self._signal(force=True)
            if self._watchdog:
                with self._watchdog:
                    self._watchdog.kill()
        if self._process:
            await self._wait_for_exit(GRACE_SECONDS)
            self._process.close()
        self._end()

    async def _wait_for_exit(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._exited.wait()

    def _signal(self, *, force: bool) -> None:
        if self._process is None:
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.get_pid())], capture_output=True)
            else:
                os.killpg(self._process.get_pid(), signal.SIGKILL if force else signal.SIGTERM)


def _watch(group: int) -> subprocess.Popen[bytes] | None:
    if not (shell := shutil.which("sh", path=os.defpath)):
        return None
    return subprocess.Popen(
        [shell, "-c", _WATCHDOG, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    )
