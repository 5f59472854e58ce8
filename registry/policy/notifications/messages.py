"""A notification in each receiver's format. Its title and text may come from an agent, and stay text in all three."""

import base64
import hmac
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from registry.policy.text.jsontext import Json, dumps

SECRET_PREFIX = "whsec_"
_JOINER = "\u2060"


@dataclass(frozen=True)
class Message:
    event: str
    title: str
    text: str
    link: str
    data: Json
    at: datetime

    @property
    def webhook_body(self) -> bytes:
        event = {"type": self.event, "timestamp": self.at.isoformat(), "data": self.data}
        return dumps(event | {"title": self.title, "text": self.text, "url": self.link}).encode()

    @property
    def slack_body(self) -> bytes:
        """Only `text`, which every compatible service reads. Code spans switch off their differing markups."""
        lines = [f"`{_in_code(self.title)}`", "```", _in_code(self.text), "```", f"<{self.link}|Open in Toolweir>"]
        return dumps({"text": "\n".join(lines), "unfurl_links": False, "unfurl_media": False}).encode()

    @property
    def subject(self) -> str:
        # A mail reader would decode "=?utf-8?...?=" into other text.
        return f"[Toolweir] {' '.join(_visible(self.title).split())}".replace("=?", "= ?")

    @property
    def mail_body(self) -> str:
        """Quoted, so that no line of the text can pass for our link."""
        quoted = "\n".join(f"> {line}" for line in _visible(self.text).split("\n"))
        return f"{quoted}\n\nOpen in Toolweir: {self.link}\n\nReplying to this message decides nothing.\n"


def signed_headers(*, secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """As Standard Webhooks 1.0 lays down."""
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _visible(text: str) -> str:
    unseen = ("Cc", "Cf", "Zl", "Zp")
    return "".join(f"[U+{ord(it):04X}]" if it != "\n" and unicodedata.category(it) in unseen else it for it in text)


def _in_code(text: str) -> str:
    """Slack finds mentions and links even in code, so a word joiner breaks them."""
    swaps = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": f"@{_JOINER}", ".": f"{_JOINER}."}
    return _visible(text).translate(str.maketrans(swaps)).replace("://", f":{_JOINER}//")
