"""An HTTP response as a tool result. It goes by what was sent, not by what the document promised."""

import base64
import html
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

from registry.policy.text.jsontext import Json, storable
from registry.policy.text.redaction import without_secrets
from registry.policy.upstreams.openapi.route import essence

MAX_ERROR_CHARACTERS = 2000
MAX_PAGE_CHARACTERS = 300
MAX_BINARY_BYTES = 5 * 1024 * 1024
_PAGING = re.compile(r"^link$|^content-range$|page|pagina|paging|total|cursor|continuation|has-?more|(^|-)next(-|$)")
_USEFUL = ("location", "retry-after")
_OF_A_HEAD = ("content-type", "content-length", "last-modified", "etag")
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF89a": "image/gif"}
_IMAGES = (*_SIGNATURES.values(), "image/webp")
_BETWEEN_TOKENS = re.compile(r'("(?:[^"\\]++|\\.)*+")|[ \t\r\n]+')
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|$)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}
_ADVICE = {
    400: "Correct the arguments and call again.",
    401: "The API refused the gateway's credentials. Tell the user: calling again will not help.",
    403: "The gateway's credentials do not allow this. Tell the user: calling again will not help.",
    404: "Check the names and ids in the arguments.",
    409: "This conflicts with the present state. Read that first.",
    422: "Correct the arguments and call again.",
    429: "Wait before you call again.",
}


def result_of(
    method: str, status: int, headers: Mapping[str, str], body: bytes, *, is_read: bool, secrets: tuple[str, ...] = ()
) -> Json:
    """Header names are lower case. `secrets` are taken out before anything is cut, so no half of one is left."""
    heading, content_type = f"HTTP {status}{_PHRASES.get(status, '')}", headers.get("content-type", "")
    # A write is often answered by a redirect to what it made.
    is_error = status >= 300 and status != 304 and not (status in (302, 303) and not is_read)
    if is_error:
        said = _complaint(without_secrets(_decoded(body[:200_000], content_type) or "", secrets), content_type)
        lines = [f"{heading}: {said}" if said else f"{heading}.", _advice(status, is_read)]
        blocks = [_text("\n".join(filter(None, lines)))]
    else:
        blocks = [_block(body, content_type) if body and status < 300 else _text(f"{heading}, with no content.")]
        if blocks[0]["type"] == "text":
            blocks = without_secrets(blocks, secrets)
    if notes := _notes(method, status, without_secrets(dict(headers), secrets)):
        blocks.append(_text(notes))
    return {"content": blocks, "isError": is_error}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _block(body: bytes, content_type: str) -> Json:
    kind = next((it for opening, it in _SIGNATURES.items() if body.startswith(opening)), essence(content_type))
    is_media = kind in _IMAGES or kind.startswith("audio/")
    if not is_media and kind != "application/pdf" and (text := _decoded(body, content_type)) is not None:
        return _text(_compact(text))
    kind = storable(kind, 100) or "application/octet-stream"
    if len(body) > MAX_BINARY_BYTES:
        limit = MAX_BINARY_BYTES >> 20
        return _text(f"The call worked. Its {len(body):,} bytes of {kind} are left out: the limit is {limit} MiB.")
    data = base64.b64encode(body).decode()
    if is_media:
        return {"type": kind.partition("/")[0], "data": data, "mimeType": kind}
    return {"type": "resource", "resource": {"uri": "toolweir://response", "mimeType": kind, "blob": data}}


def _decoded(body: bytes, content_type: str) -> str | None:
    """None for what is not text."""
    declared = re.search(r'charset="?([\w-]{1,30})', content_type, re.IGNORECASE)
    marked = "utf-16" if body.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"
    for encoding in [declared[1], marked] if declared else [marked]:
        with suppress(LookupError, ValueError):
            if "\0" not in (text := body.decode(encoding)):
                return storable(text.removeprefix("\ufeff"))
    is_text = re.search(r"^text/|json|xml|yaml", essence(content_type))
    return storable(body.decode(errors="replace")) if is_text else None


def _compact(text: str) -> str:
    """Indented JSON loses its spacing, and nothing else: numbers and the order of keys stay as they were sent."""
    if "\n" in text.rstrip() and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return _BETWEEN_TOKENS.sub(r"\1", text)
    return text


def _complaint(text: str, content_type: str) -> str:
    if "html" in content_type.lower() or re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE):
        return storable(" ".join(html.unescape(_MARKUP.sub(" ", text)).split()), MAX_PAGE_CHARACTERS)
    return storable(_compact(text).strip(), MAX_ERROR_CHARACTERS)


def _advice(status: int, is_read: bool) -> str:
    if status < 500:
        return "The API points elsewhere, and nothing was done." if status < 400 else _ADVICE.get(status, "")
    if is_read:
        return "The API failed. Try again later, or tell the user."
    return "The API failed, and the change may or may not have taken effect: check with a read before you repeat it."


def _notes(method: str, status: int, headers: Mapping[str, str]) -> str:
    paging = {name: value for name, value in headers.items() if _PAGING.search(name) and status < 300}
    useful = (*_USEFUL, *_OF_A_HEAD) if method == "HEAD" else _USEFUL
    shown = paging | {name: headers[name] for name in useful if name in headers}
    lines = [storable(f"{name}: {value}", 4000) for name, value in list(shown.items())[:20]]
    has_next = re.search(r'rel="?[\w ]*\bnext\b', paging.get("link", "")) or any(
        re.search("next|has-?more|continuation", name) and value.lower() not in ("", "false", "0", "null")
        for name, value in paging.items()
    )
    if has_next:
        lines.insert(0, "This is one page, and more follow. Call again for the next.")
    elif paging:
        lines.insert(0, "This may be one page of several. Compare it with these headers.")
    return "\n".join(lines)
