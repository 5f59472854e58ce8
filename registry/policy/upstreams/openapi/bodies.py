"""A request's body: JSON, a form, parts with files, or bytes as they are given."""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Iterator
from typing import Any

from registry.policy.text.jsontext import Json, dumps
from registry.policy.upstreams.openapi.route import Body, Place, is_json
from registry.policy.upstreams.openapi.styles import FORM, MULTIPART, Unsendable, as_text, escaped, pairs


def encode_body(body: Body, value: Any) -> tuple[str, bytes]:
    """Its Content-Type and its bytes."""
    media_type = body["media_type"]
    if is_json(media_type):
        return media_type, dumps(value).encode()
    if media_type not in (FORM, MULTIPART):
        return media_type, _content(value, body.get("argument", "body"))
    if not isinstance(value, dict):
        raise Unsendable(f"`{body.get('argument')}` is sent as a form, so give it as an object of fields.")
    fields = {name: given for name, given in value.items() if given is not None}
    if media_type == MULTIPART:
        parts = [part for name, given in fields.items() for part in _parts(body, name, given)]
        # No part can hold a digest of all the parts.
        boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40].encode()
        data = b"".join(b"--%b\r\n%b\r\n" % (boundary, part) for part in parts) + b"--%b--\r\n" % boundary
        return f"{MULTIPART}; boundary={boundary.decode()}", data
    written = (pair for name, given in fields.items() for pair in pairs(given, _form_place(body, name, given), escaped))
    return FORM, "&".join(f"{name}={text}" for name, text in written).encode()


def _form_place(body: Body, name: str, value: Any) -> Place:
    # An object with no stated style is JSON. Exploded, its keys could pose as other fields.
    default: Place = {"location": "query", "name": name, "style": "json" if isinstance(value, dict) else "form"}
    return body.get("styles", {}).get(name, default)


def _parts(body: Body, name: str, value: Any) -> Iterator[bytes]:
    declared = body.get("part_types", {}).get(name, "")
    if name in body.get("files", ()):
        for file in value if isinstance(value, list) else [value]:
            details: Json = file if isinstance(file, dict) else {}
            filename = details.get("filename") or name
            kind = details.get("content_type") or declared or mimetypes.guess_type(filename)[0]
            yield _part(name, _content(file, name), kind or "application/octet-stream", filename)
    elif is_json(declared):
        yield _part(name, dumps(value).encode(), declared)
    elif place := body.get("styles", {}).get(name):
        yield from (_part(key, text.encode(), "") for key, text in pairs(value, place, str))
    else:
        for member in value if isinstance(value, list) else [value]:
            kind = "application/json" if isinstance(member, dict | list) else declared
            yield _part(name, as_text(member).encode(), kind)


def _part(name: str, content: bytes, content_type: str, filename: str = "") -> bytes:
    if not re.fullmatch(r"[ -~]*", content_type):
        raise Unsendable(f"The content_type of `{name}` must be a media type, such as image/png.")
    head = f'Content-Disposition: form-data; name="{_quoted(name)}"'
    head += f'; filename="{_quoted(filename)}"' if filename else ""
    head += f"\r\nContent-Type: {content_type}" if content_type else ""
    return f"{head}\r\n\r\n".encode() + content


def _quoted(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f\x7f]', lambda match: escaped(match[0]), text)


def _content(file: Any, name: str) -> bytes:
    if not isinstance(file, dict):
        return as_text(file).encode()
    if ("text" in file) == ("base64" in file):
        raise Unsendable(f"Give the content of `{name}` as exactly one of `text` and `base64`.")
    if "text" in file:
        return as_text(file["text"]).encode()
    try:
        return base64.b64decode("".join(as_text(file["base64"]).split()), validate=True)
    except ValueError:
        raise Unsendable(f"`{name}.base64` is not valid base64. For plain text, use `text`.") from None
