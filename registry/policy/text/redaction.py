"""Taking secrets out of what is logged. It runs on every call, so every pattern here is linear in its input."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from registry.policy.text.jsontext import Json

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8

_SECRET_ENDING = re.compile(
    r"(?:password|passwd|passphrase|passcode|secret|credential|authorization|cookie|connectionstring"
    r"|(?:api|access|secret|private|signing|encryption|master|license|subscription|account)key)s?"
    r"(?:hash|value|confirm|confirmation)?\d*$"
)
_SECRET_WORDS = frozenset({"pwd", "jwt", "otp", "totp", "cvv", "cvc", "bearer"})
# A token is a secret unless its name says that it marks a place in a list, or is a piece of text.
_HARMLESS_TOKEN = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|delta|resume|progress"
    r"|idempotency|start|starting|end|stop|max|min|per|first|last)token$"
)
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")

# Each pattern runs only if one of its cues is in the lower-cased text, which is many times quicker to find out.
_SHAPES = [
    (cues, re.compile(pattern, re.ASCII), replacement)
    for cues, pattern, replacement in (
        (
            ("private key",),
            r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:[^\"]*?-----END [A-Z ]{1,50}-----|[^\"]*)",
            REDACTED,
        ),
        (("bearer ",), r"(?i)\b(bearer +)(?=[\w.~+/-]{0,20}[\d_]|[\w.~+/-]{20})[\w.~+/-]{8,}=*", rf"\1{REDACTED}"),
        (("eyj",), r"(?:(?<![\w-])|(?<=\\n))eyJ[\w-]{6,}+\.[\w-]{2,}+\.[\w-]*", REDACTED),
        (("twk_", "twa_", "twr_"), r"tw[kar]_[\w-]{8,}", REDACTED),
        (
            ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "xapp-", "aiza"),
            r"gh[pousr]_\w{16,}|github_pat_\w{16,}|glpat-[\w-]{16,}|(?:xox[a-z]|xapp)-[\w-]{8,}|AIza[\w-]{35}",
            REDACTED,
        ),
        (
            ("sk-", "k_live_", "k_test_", "npm_", "hf_", "ntn_"),
            r"(?:\b|(?<=\\[nt]))(?:sk-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}|(?:npm|hf|ntn)_[A-Za-z0-9]{30,})",
            REDACTED,
        ),
        (("akia", "asia"), r"A[KS]IA[A-Z0-9]{16}\b", REDACTED),
        (("@",), r"://[^\s/?#\"'<>\\]{1,2048}@", f"://{REDACTED}@"),
    )
]
_NAME_CUES = ("pass", "secret", "token", "key", "credential", "authorization", "cookie", "connection", *_SECRET_WORDS)
_ANY_CUE = re.compile("|".join([*_NAME_CUES, *(cue for cues, _, _ in _SHAPES for cue in cues)]))
# A name and its separator: JSON (also escaped inside a string), a header, a query, an environment variable.
_NAME = re.compile(r"(?<![\w-])([\w-]{3,80}+)(\\{0,7}+[\"']|)[ \t]{0,8}+(=>|[:=])[ \t]{0,8}+", re.ASCII)
_VALUE = re.compile(r"""(\\{0,7}+["'])|(?:(?:Basic|Bearer|Token|token) +)?[^\s"'&,;<>\\(){}\[\]]++|([\[{])""")
_REST_OF_LINE = re.compile(r"[^\r\n\"'\\]+")
_QUOTE_OR_END = re.compile(r"(?<!\\)\\*+[\"']|\n")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def redact(value: Any, secrets: Sequence[str] = ()) -> Any:
    """A copy of a JSON value without its secrets. `secrets` are literal values to remove wherever they appear."""
    return _redact(value, spellings(tuple(secrets)))


def redact_text(text: str, secrets: Sequence[str] = ()) -> str:
    """The text without its secrets. JSON in it keeps its layout."""
    return _redact_text(text, spellings(tuple(secrets)))


def loggable_result(result: Json, secrets: Sequence[str] = ()) -> Json:
    """A tool's result, redacted, with a note of type and size in place of each image, sound and blob."""
    logged: Json = _redact(result, spellings(tuple(secrets)), media=True)
    return logged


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


def _redact(value: Any, literals: list[str], media: bool = False) -> Any:
    if isinstance(value, str):
        return _redact_text(value, literals)
    if isinstance(value, list | tuple):
        return [_redact(item, literals, media) for item in value]
    if not isinstance(value, dict):
        return value
    if media:
        value = _without_bytes(value)
    # Headers and environments often come as [{"name": "Authorization", "value": "..."}].
    label = value.get("name", value.get("key")) if "value" in value else None
    return {
        _redact_text(key, literals) if isinstance(key, str) else key: (
            REDACTED
            if _is_secret_name(label if key == "value" else key) and not (item in (None, "") or isinstance(item, bool))
            else _redact(item, literals, media)
        )
        for key, item in value.items()
    }


def _without_bytes(block: Json) -> Json:
    key = "data" if block.get("type") in ("image", "audio") else "blob" if "uri" in block else None
    if key is None or not isinstance(data := block.get(key), str):
        return block
    size = len(data) * 3 // 4 - data[-2:].count("=")
    return {**block, key: f"[{str(block.get('mimeType') or 'binary')[:100]}, {size:,} bytes]"}


def _is_secret_name(name: Any) -> bool:
    return isinstance(name, str) and _names_a_secret(name[-80:])


@lru_cache(maxsize=4096)
def _names_a_secret(name: str) -> bool:
    words = _NOT_ALPHANUMERIC.split(name.lower())
    joined = "".join(words)
    if joined.endswith("token"):
        return not _HARMLESS_TOKEN.search(joined)
    return words[-1] in _SECRET_WORDS or (words[-1] == "pass" and len(words) > 1) or bool(_SECRET_ENDING.search(joined))


def _redact_text(text: str, literals: list[str]) -> str:
    if len(text) < MIN_SECRET_LENGTH:
        return text
    for literal in literals:
        text = text.replace(literal, REDACTED)
    lower = text.lower()
    if len(text) < 200 and not _ANY_CUE.search(lower):
        return text
    for cues, pattern, replacement in _SHAPES:
        if any(cue in lower for cue in cues):
            text = pattern.sub(replacement, text)
    return _redact_named(text) if any(cue in lower for cue in _NAME_CUES) else text


def _redact_named(text: str) -> str:
    parts, done, position = [], 0, 0
    while name := _NAME.search(text, position):
        position = name.end()
        if _names_a_secret(name[1]) and (found := _value_after(name, text)):
            start, position, replacement = found
            parts += [text[done:start], replacement]
            done = position
    return "".join([*parts, text[done:]])


def _value_after(name: re.Match[str], text: str) -> tuple[int, int, str] | None:
    """Where the value after a secret name starts and ends, and what takes its place."""
    value = _VALUE.match(text, name.end())
    if not value or value[0] in ("null", "true", "false") or text.startswith(REDACTED, name.end()):
        return None
    if value[1]:
        end = _closing_quote(text, value.end(), value[1])
        return (value.end(), end, REDACTED) if end > value.end() else None
    start, end = value.span()
    if value[2]:
        end = _closing_bracket(text, start)
    elif not name[2] and name[3] == ":" and (line := _REST_OF_LINE.match(text, start)):
        end = line.end()
    return start, end, f"{name[2]}{REDACTED}{name[2]}"


def _closing_quote(text: str, start: int, opening: str) -> int:
    for found in _QUOTE_OR_END.finditer(text, start):
        if found[0] == "\n":
            return found.start()
        # Every level of quoting doubles the backslashes, so an escaped backslash before the quote takes 2 per level.
        if found[0][-1] == opening[-1] and (len(found[0]) - len(opening)) % (2 * len(opening)) == 0:
            return found.end() - len(opening)
    return len(text)


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text, start):
        depth += (found[0] in ("[", "{")) - (found[0] in ("]", "}"))
        if depth == 0:
            return found.end()
    return len(text)


def without_secrets(value: Any, secrets: Sequence[str]) -> Any:
    """`value` exactly as it is, but for these literal secrets in any of their spellings."""
    return _without(value, literals) if (literals := spellings(tuple(secrets))) else value


def _without(value: Any, literals: list[str]) -> Any:
    if isinstance(value, dict):
        return {_without(name, literals): _without(member, literals) for name, member in value.items()}
    if isinstance(value, list):
        return [_without(member, literals) for member in value]
    if isinstance(value, str):
        for literal in literals:
            value = value.replace(literal, REDACTED)
    return value
