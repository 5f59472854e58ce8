"""Taking secrets out of what is logged, and the gateway's own credentials out of what upstreams say."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from registry.policy.masks.scanner import Scanner, TooCostly
from registry.policy.masks.secrets import detectors
from registry.policy.masks.values import scanned_texts, scanned_value
from registry.policy.results.notices import with_meta
from registry.policy.text.jsontext import Json, dumps, searchable

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8
MAX_LOGGED_CHARACTERS = 1_000_000
NOT_LOGGED = "toolweir/notLogged"
_LONG = 1000
_NOTE = re.compile(rf'{{"{NOT_LOGGED}":"[\d,]+ characters, too long to keep"')
_OF_MASKS = ("toolweir/masked", "toolweir/wouldMask", "toolweir/hiddenOnlyInLog")
_SIGNS_OF_MEDIA = (b'"image"', b'"audio"', b'"blob"')


@cache
def _scanner() -> Scanner:
    return Scanner(detectors(strict=False), lambda _: REDACTED)


def redact(value: Any, secrets: Sequence[str] = ()) -> Any:
    """A JSON value without its secrets. `secrets` are literal values to remove wherever they appear."""
    return _redact(value, secrets, Counter())


def _redact(value: Any, secrets: Sequence[str], found: Counter[str]) -> Any:
    try:
        return scanned_value(_scanner(), without_secrets(value, secrets), found)
    except (TooCostly, RecursionError):
        return {NOT_LOGGED: "too costly to search for secrets"} if isinstance(value, dict) else REDACTED


def redact_text(text: str, secrets: Sequence[str] = ()) -> str:
    """The text without its secrets. JSON in it keeps its layout."""
    return text if len(text) < MIN_SECRET_LENGTH else _redact_text(text, secrets, Counter())


def _redact_text(text: str, secrets: Sequence[str], found: Counter[str]) -> str:
    try:
        return scanned_texts(_scanner(), [_without(text, spellings(tuple(secrets)), REDACTED)], found)[0]
    except (TooCostly, RecursionError):
        return REDACTED


def logged_arguments(arguments: Any, secrets: Sequence[str] = ()) -> str:
    """As the log keeps them."""
    if (characters := _characters_in(searchable(arguments))) > MAX_LOGGED_CHARACTERS:
        return dumps(_note(characters))
    return for_log(redact(arguments, secrets))


def loggable_result(result: Json, secrets: Sequence[str] = ()) -> Json:
    """A tool's result, redacted, with a note of type and size in place of each image, sound and blob.

    If that hides what its reader saw, it says so. Past the log's limit, a note stands for all of it.
    """
    found: Counter[str] = Counter()
    blocks = result["content"] if isinstance(result.get("content"), list) else []
    # A long text is read as it is: to write it as JSON and read it back takes longer than the search.
    long = {index: it["text"] for index, it in enumerate(blocks) if _has_long_text(it)}
    rest = _with_texts(result, dict.fromkeys(long, ""))
    written = searchable(rest)
    if any(map(written.__contains__, _SIGNS_OF_MEDIA)):
        written = searchable(rest := _without_media(rest))
    if (characters := _characters_in(written) + sum(map(len, long.values()))) > MAX_LOGGED_CHARACTERS:
        logged = _note(characters) | redact(_told_of_masks(result), secrets)
    elif "content" in (logged := _redact(rest, secrets, found)):
        logged = _with_texts(logged, {index: _redact_text(text, secrets, found) for index, text in long.items()})
    return with_meta(logged, hiddenOnlyInLog=True) if found else logged


def _with_texts(result: Json, texts: dict[int, str]) -> Json:
    if not texts:
        return result
    blocks = [it | {"text": texts[index]} if index in texts else it for index, it in enumerate(result["content"])]
    return result | {"content": blocks}


def _characters_in(written: bytes) -> int:
    return len(written) if written.isascii() else len(written.decode(errors="surrogatepass"))


def for_log(value: Any) -> str:
    """Already redacted JSON as the log keeps it: whole, or past the limit a note."""
    text = dumps(value)
    return text if len(text) <= MAX_LOGGED_CHARACTERS else dumps(_note(len(text)) | _told_of_masks(value))


def _note(characters: int) -> Json:
    """With none of the text: what shows its first words to be a secret may lie anywhere in the rest."""
    return {NOT_LOGGED: f"{characters:,} characters, too long to keep"}


def was_too_long(logged: str) -> bool:
    """Whether the log has only the note for these arguments or this result. Notes of 0.1.0 have an `opening`."""
    return bool(_NOTE.match(logged)) and json.loads(logged).keys() <= {NOT_LOGGED, "opening", "_meta"}


def _told_of_masks(value: Any) -> Json:
    meta = value.get("_meta") if isinstance(value, dict) else None
    told = {name: meta[name] for name in _OF_MASKS if name in meta} if isinstance(meta, dict) else {}
    return {"_meta": told} if told else {}


def _has_long_text(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and len(block["text"]) > _LONG


def _without_media(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_media(item) if isinstance(item, dict | list) else item for item in value]
    key = "data" if value.get("type") in ("image", "audio") else "blob" if "uri" in value else None
    if key and isinstance(data := value.get(key), str):
        size = len(data) * 3 // 4 - data[-2:].count("=")
        return {**value, key: f"[{str(value.get('mimeType') or 'binary')[:100]}, {size:,} bytes]"}
    return {name: _without_media(item) if isinstance(item, dict | list) else item for name, item in value.items()}


@lru_cache(maxsize=1024)
def spellings(secrets: tuple[str, ...]) -> list[str]:
    """Each secret as it may come back: plain, in a URL, in JSON, or without its scheme. Longest first."""
    found: set[str] = set()
    for secret in secrets:
        scheme, _, rest = secret.partition(" ")
        for form in (secret, rest) if scheme.lower() in ("bearer", "basic", "token") else (secret,):
            if len(form) >= MIN_SECRET_LENGTH:
                encoded = form.encode(errors="replace")
                escaped = {json.dumps(form, ensure_ascii=only)[1:-1] for only in (True, False)}
                found |= {form, quote(encoded), quote(encoded, safe=""), quote_plus(encoded), *escaped}
                found |= {it.replace("/", "\\/") for it in escaped}
    return sorted(found, key=len, reverse=True)


def without_secrets(value: Any, secrets: Sequence[str], mark: str = REDACTED) -> Any:
    """`value` exactly as it is, but for these literal secrets in any of their spellings. If it has none, itself."""
    if not (literals := spellings(tuple(secrets))):
        return value
    # Searching the JSON text is many times quicker than walking the value, and nearly always finds nothing.
    written = searchable(value)
    is_there = any(searchable(literal)[1:-1] in written for literal in literals)
    return _without(value, literals, mark) if is_there else value


def _without(value: Any, literals: list[str], mark: str) -> Any:
    if isinstance(value, dict):
        return {_without(name, literals, mark): _without(member, literals, mark) for name, member in value.items()}
    if isinstance(value, list):
        return [_without(member, literals, mark) for member in value]
    if isinstance(value, str):
        for literal in literals:
            value = value.replace(literal, mark)
    return value
