"""Secrets, known by their shape or by the name that they stand under.

The log hides whatever may be one. A mask must leave source code and prose readable, so it asks more of a named value.
"""

import base64
import re
from collections.abc import Sequence
from functools import lru_cache, partial

from registry.policy.masks.blocks import indented_block
from registry.policy.masks.json_tables import json_column_detector
from registry.policy.masks.scanner import Detector, Span
from registry.policy.masks.tables import column_detector

KIND = "secret"

_ENDINGS = (
    "password|passwd|passphrase|passcode|secret|credential|authorization|cookie|connection[ _.-]?string"
    "|client-?key-?data"
    "|(?:api|access|secret|private|signing|encryption|master|license|subscription|account)[ _.-]?key"
)
_SUFFIX = r"s?[ _.-]?(?:hash|value|confirm|confirmation|base)?[_-]?\d*"
_WORDS = ("pwd", "jwt", "otp", "totp", "cvv", "cvc", "bearer")
_SECRET_ENDING = re.compile(f"(?:{_ENDINGS}){_SUFFIX}$")
# A token is a secret unless its name says that it marks a place in a list, or is a piece of text.
_HARMLESS_TOKEN = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|delta|resume|progress"
    r"|idempotency|start|starting|end|stop|max|min|per|first|last)token$"
)
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")
_NAME = rf"(?i:(?:{_ENDINGS}){_SUFFIX}|token|[_.-]pass|{'|'.join(_WORDS)})"

_OF_A_STAGE = r"_(?:PROD|PRODUCTION|STAGE|STAGING|DEV|DEVELOPMENT|TEST|QA|LIVE|LOCAL|OLD|NEW|\d+)"
_ENDS_IN_A_STAGE = re.compile(f"{_OF_A_STAGE}$")

_NAME_BACKWARDS = re.compile(rb"""[ \t]*(>=|[:=])[ \t]*(["']\\*|)((?:yek |gnirts )?[\w.-]*)""", re.IGNORECASE)
_QUOTE = re.compile(rb"""\\{0,7}+["']""")
_BEFORE_A_QUOTE = re.compile(rb"""(?:b(?=\\*+["']))?(?:"{2}(?="\w)|'{2}(?='\w))?""")
_STRINGS = re.compile(rb"""\[(?:\s*+"[^"\n\xff]{0,500}+"\s*+,?){1,50}+\s*+]""")
_BARE = re.compile(rb"""(?:(?:Basic|Bearer|Token|token) +)?[^\s"'&,;<>\\(){}\[\]\xff]++""")
_REST_OF_LINE = re.compile(rb"""[^\r\n"'\\\xff]+""")
_REST_OF_SETTING = re.compile(rb"(?:[^\s\xff]++|[ \t]++(?![#\s]))++")
_REST_OF_QUOTED_SETTING = re.compile(rb'[^\s"\\\xff]++')
_QUOTE_OR_END = re.compile(rb"""(?<!\\)\\*+["']|(?<!\\)\n|\xff""")
_JSON_TOKEN = re.compile(rb'"(?:[^"\\\xff]++|\\.)*+"?(\s*+:)?|[\[\]{}\xff]', re.DOTALL)
_ENDS_A_STRING = re.compile(rb"\s*(?:[,:}\])]|\Z|\xff)")
_LINE_OPENING = re.compile(rb"(?:\A|(?<!\\)\n)(?:\xef\xbb\xbf)?[ \t\d:|>+#-]*(?:export |set |ENV )?\Z")
_NO_VALUE = re.compile(
    rb"(?:(?:Basic|Bearer|Token|token) +)?(?:\[redacted]|\[masked:)"
    rb"|(?:null|NULL|None|true|True|TRUE|false|False|FALSE)(?![^\s,;&}\])\"'\\])"
)
_STAND_IN = re.compile(rb"(?:\w+ )?(?:\$[{(]|\$[A-Z_]+$|\{|<|%[s(]|\*\*\*|\.\.\.|x{3,}$|your[ _-])|\s*$", re.IGNORECASE)
_CODE = re.compile(rb"[A-Za-z_.*:!|=-]+|[A-Za-z_]\w*(?:\.[A-Za-z_]\w{0,24})+|\W.*|\d{1,3}")
_WHOLE_SETTING = re.compile(rb"[A-Za-z-]{4,}|[!@#$%^](?=.*\d).{5,}")
_TYPE_NAME = re.compile(
    rb"(?i)str|string|bytes|int|number|bool|boolean|any|none|nil|text|optional|required|undefined|unknown|yes|no|object"
    rb"|inherit"
)
_DESCRIBES_A_FIELD = re.compile(rb'\{[\s+-]*"(?:version|type|description|title|\$ref|anyOf|oneOf|allOf|href|url)"')
_IDENTIFIER = re.compile(rb"[A-Za-z]{1,30}(?:_[A-Za-z]{1,30}){1,8}|(?:[A-Z][a-z]{1,20}){3,8}")
_VERSION = re.compile(rb"[~^>=]{0,2}\d{1,3}\.\d{1,3}\.\d{1,3}")
_MARKED_UP = re.compile(rb"""`?([^\s`"\\(\[\xff]{1,300}+)(?![(\[])""")
_WORD_BELOW = re.compile(rb"\r?\n +([^\s:()\\\xff]{6,}+)(?=\r?\n|\Z)")
_CDATA = re.compile(rb'[^\n"\xff]{1,300}?(?=]]>)')
_IN_CURL = re.compile(rb"\bcurl\b(?:\\\r?\n|(?!&&|\| )[^\n\xff])*+\Z")
_YES_OR_NO = re.compile("(?i)yes|no|y|n|✓|✔|✗|✅|❌".encode())
_KEY_BODY = re.compile(rb"[A-Za-z0-9+/]{20}")


@lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    words = _NOT_ALPHANUMERIC.split(_ENDS_IN_A_STAGE.sub("", name).lower())
    joined = "".join(words)
    if joined.endswith("imagepullsecrets"):
        return False  # Kubernetes lists only their names there.
    if joined.endswith("token"):
        return not _HARMLESS_TOKEN.search(joined)
    return words[-1] in _WORDS or (words[-1] == "pass" and len(words) > 1) or bool(_SECRET_ENDING.search(joined))


def is_secret_value(name: str, value: bytes) -> bool:
    """Whether a mask takes this literal. A password may be any word; a token or a key looks random."""
    is_none = (none := _NO_VALUE.match(value)) and (b"[" in none[0] or none[0] == value)
    if is_none or _STAND_IN.match(value) or _VERSION.fullmatch(value):
        return False
    if value.decode(errors="replace") == name or (_IDENTIFIER.fullmatch(value) and names_a_secret(value.decode())):
        return False  # It names a secret, as in "credential": "personal_token".
    if re.search("pass|pwd|secret|cv[vc]|otp|key", name, re.IGNORECASE):
        return value.count(b" ") < 3 or "pass" in name.lower() or not value.replace(b" ", b"").isalpha()
    last = value.rpartition(b" ")[2]
    return value.count(b" ") < 2 + value.count(b";") and (
        (len(last) >= 8 and not last.translate(None, b"_-").isalpha()) or len(last) >= 16
    )


def _is_secret_cell(heading: str, cell: bytes) -> bool:
    return not _YES_OR_NO.fullmatch(cell) and is_secret_value(heading, cell)


def _named(text: bytes, _: int, end: int, *, strict: bool) -> Sequence[Span]:
    """The value after a name and its separator: in JSON, YAML, a header, a query or an environment file."""
    backwards = _NAME_BACKWARDS.match(text[max(0, end - 120) : end][::-1])
    if not backwards or not names_a_secret(name := backwards[3][::-1].decode()) or _NO_VALUE.match(text, end):
        return ()
    if name == "PWD" and text.startswith(b"/", end) and text[max(0, end - 5) : end - 4] != b";":
        return ()  # The shell's working folder, unless it is part of a connection string.
    is_key, separator = bool(backwards[2]), backwards[1]
    if (prefix := _BEFORE_A_QUOTE.match(text, end)) and (quote := _QUOTE.match(text, prefix.end())):
        if not is_key and _ENDS_A_STRING.match(text, quote.end()):
            return ()  # The name was the end of a string, as in "Enter your password:".
        return _quoted(text, quote, name if strict else None)
    if is_key and text[end : end + 1] in (b"[", b"{"):
        return _strings_in(text, end) if strict else [(end, _closing_bracket(text, end))]
    if listed := _STRINGS.match(text, end):
        spans = _strings_in(text, listed.start())
        return [
            it
            for it in spans
            if not strict or (is_secret_value(name, value := text[slice(*it)]) and not _CODE.fullmatch(value))
        ]
    name_start = end - backwards.end()
    if text[end : end + 1] in (b"|", b">") and (block := indented_block(text, name_start, end)):
        return () if _NO_VALUE.match(text, block[0][0]) or (strict and _STAND_IN.match(text, block[0][0])) else block
    opens_line = not is_key and _LINE_OPENING.search(text[max(0, name_start - 40) : name_start])
    if opens_line and separator == b":" and (below := _WORD_BELOW.match(text, end)):
        return [below.span(1)] if is_secret_value(name, below[1]) and not _CODE.fullmatch(below[1]) else ()
    bare = _BARE.match(text, end, end + 300)
    opens_string = not is_key and text[name_start - 1 : name_start] == b'"'
    if (opens_line or opens_string) and separator == b"=" and name.isupper() and text[end - 2 : end - 1].isalnum():
        setting = (_REST_OF_QUOTED_SETTING if opens_string else _REST_OF_SETTING).match(text, end)
        is_code = setting and setting[0].endswith((b",", b")", b"]")) and (not bare or _CODE.fullmatch(bare[0]))
        is_spared = strict and (is_code or not setting or _STAND_IN.match(setting[0]) or len(setting[0]) < 3)
        return [setting.span()] if setting and not is_spared else ()
    if not bare or (strict and not _is_literal(text, name, name_start, bare, bool(opens_line), separator)):
        return ()
    if strict and opens_line:
        rest = _REST_OF_SETTING
    else:
        rest = _REST_OF_LINE if separator == b":" and not is_key and (not strict or "cookie" in name.lower()) else _BARE
    return [(rest.match(text, end) or bare).span()]


def _quoted(text: bytes, quote: re.Match[bytes], strict_name: str | None) -> Sequence[Span]:
    start, end = quote.end(), _closing_quote(text, quote.end(), quote[0])
    if _NO_VALUE.match(text, start) and b"[" in text[start : start + 8]:
        return ()
    return [(start, end)] if strict_name is None or is_secret_value(strict_name, text[start:end]) else ()


def _is_literal(text: bytes, name: str, start: int, bare: re.Match[bytes], opens_line: bool, separator: bytes) -> bool:
    """Whether a value without quotes is data, and not a variable, a type or the first word of a sentence."""
    value, following = bare[0], text[bare.end() : bare.end() + 1]
    if following in (b"(", b"[") and _CODE.fullmatch(value.rstrip(b"0123456789")):
        return False
    if not is_secret_value(name, value) or _TYPE_NAME.fullmatch(value):
        return False
    in_a_query = separator == b"=" and (text[start - 1 : start] in (b"?", b"&", b";") or name.startswith("--"))
    is_a_setting = opens_line and following in (b"\n", b"\r", b"") and _WHOLE_SETTING.fullmatch(value)
    if is_a_setting and value.lower() != name.lower().rpartition(".")[2].encode() and not name.startswith("self."):
        return True
    return in_a_query or not _CODE.fullmatch(value)


def _closing_quote(text: bytes, start: int, opening: bytes) -> int:
    for found in _QUOTE_OR_END.finditer(text, start):
        if found[0] in (b"\n", b"\xff"):
            return found.start()
        # Every level of quoting doubles the backslashes, so an escaped backslash before the quote takes 2 per level.
        if found[0][-1] == opening[-1] and (len(found[0]) - len(opening)) % (2 * len(opening)) == 0:
            return found.end() - len(opening)
    return len(text)


def _closing_bracket(text: bytes, start: int) -> int:
    depth = 0
    for found in _JSON_TOKEN.finditer(text, start):
        depth += (found[0] in (b"[", b"{")) - (found[0] in (b"]", b"}"))
        if depth == 0 or found[0] == b"\xff":
            return found.end()
    return len(text)


def _strings_in(text: bytes, start: int) -> Sequence[Span]:
    """A list or an object keeps its shape, so that the result still fits its schema."""
    if _DESCRIBES_A_FIELD.match(text, start):
        return ()
    end = _closing_bracket(text, start)
    values = (it for it in _JSON_TOKEN.finditer(text, start, end) if len(it[0]) > 2 and not it[1])
    return [*((it.start() + 1, it.end() - 1) for it in values if not _NO_VALUE.match(it[0], 1)), (end, end)]


def _labelled(text: bytes, start: int, end: int, *, strict: bool) -> Sequence[Span]:
    """Headers and environments often come as {"name": "Authorization", "value": "..."}, in either order."""
    labels = re.findall(rb"""(?i)\b(?:name|key)["']?\s*[:=]\s*["']?([\w .-]+)""", text[start:end])
    name = next(filter(names_a_secret, (label[-80:].decode() for label in labels)), None)
    value = re.compile(rb"""(?i)\bvalue["']?\s*[:=]\s*""").search(text, start, end)
    if not name or not value:
        return ()
    if quote := _QUOTE.match(text, value.end()):
        return _quoted(text, quote, name if strict else None)
    bare = _BARE.match(text, value.end())
    return [bare.span()] if bare and not _NO_VALUE.match(text, value.end()) else ()


def _private_key(text: bytes, start: int, _: int, *, strict: bool) -> Sequence[Span]:
    if strict and not _KEY_BODY.search(text, start, start + 250):
        return ()
    whole = re.compile(rb'[^"\xff]*?(?:-----END [A-Z ]{1,50}-----|(?=["\xff])|\Z)').match(text, start)
    return [whole.span()] if whole else ()


def _bearer(text: bytes, start: int, end: int) -> Sequence[Span]:
    token = text[start:end].rpartition(b" ")[2]
    return [(end - len(token), end)] if len(token) >= 20 or re.search(rb"[\d_]", token) else ()


def _user_info(text: bytes, start: int, end: int, *, strict: bool) -> Sequence[Span]:
    user, colon, password = text[start + 3 : end - 1].partition(b":")
    if _NO_VALUE.match(password or user):
        return ()
    if not strict or (not colon and len(user) >= 20):
        return [(start + 3, end - 1)]
    return () if _STAND_IN.match(password) or user.startswith(b"[") else [(end - 1 - len(password), end - 1)]


def _tagged(text: bytes, start: int, end: int, *, strict: bool) -> Sequence[Span]:
    """In an XML element, or after a flag of a command."""
    found = text[start:end].removesuffix(b"</")
    opening, _, value = found.partition(b">" if found.startswith(b"<") else b" ")
    name = opening.partition(b" ")[0]
    if value == b"<![CDATA[":
        value = data[0] if (data := _CDATA.match(text, end)) else b""
        return _password(text, end, end + len(value)) if names_a_secret(name[-80:].decode()) else ()
    if not names_a_secret(name[-80:].decode()) or _NO_VALUE.match(value):
        return ()
    if (strict or name.startswith(b"-")) and not is_secret_value(name.decode(), value):
        return ()
    if name.startswith(b"-") and _CODE.fullmatch(value):
        return ()
    return [(start + len(opening) + 1, start + len(found))]


def _password(text: bytes, start: int, end: int) -> Sequence[Span]:
    """One that its place gives away."""
    value = text[start:end]
    is_an_example = re.fullmatch(rb"(?i)\$[a-z_]+|pass(?:word)?|token", value)
    return [(start, end)] if is_secret_value("password", value) and not is_an_example else ()


def _in_netrc(text: bytes, start: int, end: int) -> Sequence[Span]:
    return _password(text, end - len(text[start:end].rpartition(b" ")[2]), end)


def _in_sql(text: bytes, start: int, end: int) -> Sequence[Span]:
    """In small letters the words are prose too, unless the statement begins on that line."""
    line = text[max(0, start - 120) : start].rpartition(b"\n")[2]
    is_sql = text[start : start + 8].isupper() or re.search(rb"(?i)\b(?:create|alter) (?:user|role) ", line)
    return _password(text, text.index(b"'", start) + 1, end - 1) if is_sql else ()


def _in_curl(text: bytes, start: int, end: int) -> Sequence[Span]:
    is_curls = _IN_CURL.search(text[max(0, start - 300) : start])
    return _password(text, text.index(b":", start) + 1, end) if is_curls else ()


def _docker_auth(text: bytes, start: int, end: int) -> Sequence[Span]:
    """It is user:password, in base64."""
    value = text[start : end - 1].rpartition(b'"')[2]
    is_login = len(value) % 4 == 0 and re.fullmatch(rb"[!-9;-~]+:[^\x00-\x08]+", base64.b64decode(value))
    return [(end - 1 - len(value), end - 1)] if is_login else ()


def _in_markdown(text: bytes, start: int, end: int) -> Sequence[Span]:
    """After a name in bold, or in backticks. A word there is prose, and a URL is a link."""
    name = re.split(rb"[*`:]", text[max(0, start - 40) : end].rpartition(b":")[0].rstrip(b"*`"))[-1]
    value = _MARKED_UP.match(text, end)
    if not value or _CODE.fullmatch(value[1]) or b"://" in value[1]:
        return ()
    heading = name.decode(errors="replace")
    return [value.span(1)] if names_a_secret(heading) and is_secret_value(heading, value[1]) else ()


def _random_setting(text: bytes, start: int, end: int) -> Sequence[Span]:
    value = text[start:end].partition(b"=")[2].lstrip(b"\"'")
    is_random = re.search(rb"\d", value) and re.search(rb"[A-Za-z]", value) and not value.startswith((b"/", b"pk_"))
    return [(end - len(value), end)] if is_random and not text.endswith(b"PUBLIC", 0, start) else ()


def _with_a_digit(text: bytes, start: int, end: int) -> Sequence[Span]:
    """Names such as sk-learn-compatible-models have none."""
    return (
        [(start, end)] if not text[start:end].replace(b"-", b"").islower() or re.search(rb"\d", text[start:end]) else ()
    )


_TOKENS = "|".join(
    [
        r"\beyJ[\w-]{6,}\.[\w-]{2,}\.[\w-]*",
        r"tw[kar]_[\w-]{8,}",
        r"gh[pousr]_\w{16,}|github_pat_\w{16,}|glpat-[\w-]{16,}|(?:xox[a-z]|xapp)-[\w-]{8,}|AIza[\w-]{35,}",
        r"\b(?:[sr]k_(?:live|test)_\w{10,}|(?:npm|hf|ntn|whsec|shpat|dop_v1|lin_api)_[A-Za-z0-9]{30,})",
        r"\b(?:SG\.[\w-]{16,}\.[\w-]{16,}|pypi-AgE[\w-]{16,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{16,}|hvs\.[\w-]{20,})",
        r"A[KS]IA[A-Z0-9]{16}\b|AGE-SECRET-KEY-1[A-Z0-9]{16,}|hooks\.slack\.com/services/T\w+/B\w+/\w+",
        r"(?:[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----",
    ]
)
_LABEL = rf"""\b(?i:name|key)["']?\s*:\s*["']?[\w .-]*{_NAME}["']?"""
_OTHER_FIELDS = r'(?:\s*"\w+"\s*:\s*(?:"[^"\xff]*"|\w+)\s*,)*'
_AFTER_A_HEADING = r"(?i:[^a-z\n\xff={}]|s|hash|value|confirm|confirmation|base)*(?:[(\[][^\n\xff={}]*)?"
"""A secret's name ends in its cue, but for a suffix, marks and a remark in brackets."""
_VALUE = r"""["']?\b(?i:value)["']?\s*:\s*"""


def detectors(*, strict: bool) -> list[Detector]:
    return [
        Detector(KIND, r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----", partial(_private_key, strict=strict)),
        Detector(KIND, _TOKENS),
        Detector(KIND, r"\bsk-[\w-]{16,}", _with_a_digit if strict else None),
        Detector(KIND, r"(?i)\bbearer +[\w.~+/-]{8,}=*", _bearer),
        Detector(KIND, r"""://[^\s/?#"'<>\\\xff]+@""", partial(_user_info, strict=strict)),
        Detector(
            KIND, rf"""{_NAME}(?:{_OF_A_STAGE})?(?:\\*["'])?[ \t]*(?:=>|[:=])[ \t]*""", partial(_named, strict=strict)
        ),
        Detector(
            KIND,
            rf'{_LABEL},?{_OTHER_FIELDS}\s*{_VALUE}|{_VALUE}"[^"\xff]*",{_OTHER_FIELDS}\s*"{_LABEL}'
            rf'|\b(?:name|key)="[\w .-]*{_NAME}"\s+value=',
            partial(_labelled, strict=strict),
        ),
        Detector(
            KIND,
            rf"""<[\w:.-]*{_NAME}(?: [\w:-]+="[^<>"\xff]*")*>(?:[^<\n"\xff]+</|<!\[CDATA\[)"""
            rf"""|--[\w-]*{_NAME} [^\s"'`\\\xff]+""",
            partial(_tagged, strict=strict),
        ),
        Detector(KIND, rf"{_NAME}(?::\*\*|(?:\*\*|`):) +", _in_markdown),
        Detector(KIND, r"""_(?:KEY|SALT|AUTH|PAT)=["']?[\w+/=:-]{16,}""", _random_setting),
        Detector(KIND, r"""\bmachine +[\w.:-]+\s+login +[^\s"\xff]+\s+password +[^\s"\\\xff]+""", _in_netrc),
        Detector(KIND, r"""\b(?i:password|identified by) '(?:[^'"\n\\\xff]|'')+'""", _in_sql),
        Detector(KIND, r""" (?:-u|--user) ["']?[\w.@+-]+:[^\s"'`\\\xff]+""", _in_curl),
        Detector(KIND, r'"auth": ?"[A-Za-z0-9+/]{6,}={0,2}"', _docker_auth),
        json_column_detector(KIND, rf"""{_NAME}["']""", names_a_secret, _is_secret_cell),
        column_detector(KIND, rf"""{_NAME}\b""", names_a_secret, _is_secret_cell, after_cue=_AFTER_A_HEADING),
    ]
