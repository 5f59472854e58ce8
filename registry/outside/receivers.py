"""Handing a notification or a batch of events to a receiver, by HTTP or by mail."""

import asyncio
import re
import smtplib

from django.conf import settings
from django.core.mail import EmailMessage

from registry.upstreams.faults import Fault
from registry.upstreams.net.http import read_chunk
from registry.upstreams.net.web import WebClient
from registry.upstreams.protocol import Target

ANSWER_SECONDS = 10
NO_MAIL = "No mail server is set. Set TOOLWEIR_EMAIL_URL and restart."


class Undelivered(Exception):
    """The message is for the delivery log, and holds no secret. Unless `final`, it is worth another attempt."""

    def __init__(self, message: str, *, final: bool = False, retry_after: int = 0, status: int = 0) -> None:
        super().__init__(message)
        self.final = final
        self.retry_after = retry_after
        self.status = status


def post(url: str, headers: dict[str, str], body: bytes) -> str:
    """Returns a line for the log."""
    return f"The receiver answered HTTP {exchange(url, headers, body)[0]}."


def exchange(url: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    """The status of an answer that accepts it, and for protobuf the start of its body."""
    try:
        return asyncio.run(_post(url, {"content-type": "application/json", "user-agent": "Toolweir", **headers}, body))
    except TimeoutError:
        raise Undelivered(f"The receiver did not answer within {ANSWER_SECONDS} seconds.") from None
    except Fault as fault:
        raise Undelivered(f"The receiver {fault.cause}. {fault.detail}".strip()) from None


async def _post(url: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    client = WebClient(Target(name="receiver", kind="url", url=url))
    try:
        async with asyncio.timeout(ANSWER_SECONDS), await client.request("POST", client.url, headers, body) as response:
            if 200 <= response.status < 300:
                return response.status, await read_chunk(response) if "protobuf" in headers["content-type"] else b""
            # Only an error code such as Slack's: a page may quote the URL, which is a secret.
            code = re.fullmatch(rb"[a-z]+(_[a-z]+){1,5}", (await read_chunk(response))[:60].strip())
            reason = f" ({code[0].decode()})" if code and code[0].decode() not in url else ""
            wait = response.headers.get("retry-after", "")
            raise Undelivered(
                f"The receiver answered HTTP {response.status}{reason}.",
                final=response.status == 410,
                retry_after=int(wait) if re.fullmatch("[0-9]{1,9}", wait) else 0,
                status=response.status,
            )
    finally:
        await client.aclose()


def mail(*, to: str, subject: str, body: str, message_id: str) -> str:
    """The mail server is the operator's own setting, so the egress rules do not apply to it."""
    if not settings.SENDS_EMAIL:
        raise Undelivered(NO_MAIL, final=True)
    domain = settings.DEFAULT_FROM_EMAIL.rpartition("@")[2].rstrip(">")
    headers = {"Message-ID": f"<{message_id}@{domain}>", "Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(subject, body, to=[to], headers=headers).send()
    except smtplib.SMTPRecipientsRefused as error:
        raise _refused(*next(iter(error.recipients.values()))) from None
    except smtplib.SMTPAuthenticationError:
        raise Undelivered("The mail server refused the login. Check TOOLWEIR_EMAIL_URL.") from None
    except smtplib.SMTPResponseException as error:
        raise _refused(error.smtp_code, error.smtp_error) from None
    except OSError as error:
        raise Undelivered(f"The mail server could not be used: {error}") from None
    except ValueError:
        raise Undelivered("Mail cannot be sent to this address. Check its spelling.", final=True) from None
    return "The mail server accepted it."


def _refused(code: int, reply: bytes | str) -> Undelivered:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return Undelivered(f"The mail server answered {code}: {text}", final=code >= 500)
