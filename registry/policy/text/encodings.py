"""Turning a file's bytes into text. Every file that people hand us is read here."""

import codecs
import json
import re
from dataclasses import dataclass

from registry.policy.errors import Invalid

CODE_PAGES = {
    "cp1252": "Western European (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp874": "Thai (Windows-874)",
    "gb18030": "Simplified Chinese (GBK, GB 18030)",
    "cp950": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "euc_jis_2004": "Japanese (EUC-JP)",
    "cp949": "Korean (EUC-KR)",
    "mac-roman": "Western European (Macintosh)",
    "cp850": "Western European (DOS)",
    "cp852": "Central European (DOS)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp866": "Cyrillic (DOS)",
    "koi8-r": "Cyrillic (KOI8-R)",
}
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
ENCODINGS = {**CODE_PAGES, **{name: f"Unicode ({name.upper()})" for name in _UNICODE}}
# The detector knows Big5 by the name of a larger set, which differs from Windows' in a few characters.
_DETECTED_AS = {"big5hkscs": "cp950"}
_SAMPLE_BYTES = 100_000


class NotUnicode(Invalid):
    def __init__(self, line: int) -> None:
        self.line = line
        super().__init__(f"Line {line} is not UTF-8 or UTF-16 text. Save the file as UTF-8.")


@dataclass(frozen=True)
class Detected:
    encoding: str
    rival: str = ""
    """Another that is about as likely, and gives other text."""


def unicode_text(data: bytes) -> str:
    """For JSON, YAML and TOML, whose specifications allow nothing else. Lines end in LF."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise NotUnicode(data.count(b"\n", 0, error.start) + 1) from None
    return _plain(text)


def detect(data: bytes) -> Detected:
    """For a spreadsheet's file, which may be in the code page of the machine that saved it."""
    unicode: str = json.detect_encoding(data)
    if unicode == "utf-8" and 0 in data.rstrip(b"\0")[:_SAMPLE_BYTES]:  # UTF-16 that starts with no Latin letter.
        wide = "utf-16-le" if data.find(0) % 2 else "utf-16-be"
        unicode = wide if "\n" in (_as(data, wide) or "") else unicode
    if unicode != "utf-8" or _as(data, unicode) is not None:
        return Detected(unicode.removesuffix("-sig"))
    cells = [cell for cell in re.split(rb"[,;\t\r\n]", data) if not cell.isascii()]
    if 2 * sum(_as(cell, "utf-8") is not None for cell in cells) >= len(cells):
        return Detected("utf-8")  # It is damaged or mixed, and any code page would garble the rest.
    if (text := _as(data, "cp1252")) and text == _as(data, "cp1251"):
        return Detected("cp1252")  # It has only such marks as quotes and dashes, which Windows' pages share.
    # English headings and tool names sway the detector, and so may their absence. Only agreement is trusted.
    heading, *rows = data.splitlines()
    lines = [heading, *(row for row in rows if not row.isascii())]
    whole, own = _likeliest(b"\n".join([*lines, b""])), _likeliest(b" ".join([*cells, b""]))
    if (text := _as(data, own)) is None:
        return Detected(whole)
    return Detected(own, "" if _as(data, whole) in (text, None) else whole)


def _likeliest(sample: bytes) -> str:
    import chardet  # Slow to load, and seldom needed.

    known = {*CODE_PAGES, *_DETECTED_AS} - {*_DETECTED_AS.values()}
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=known, compat_names=False)
    name = codecs.lookup(found["encoding"] or "cp1252").name
    return name if name in CODE_PAGES else _DETECTED_AS.get(name, "cp1252")


def spreadsheet_text(data: bytes, encoding: str = "") -> str:
    """Without `encoding` it is detected, and a file that can be read in two ways is refused. Lines end in LF."""
    detected = Detected(encoding) if encoding else detect(data)
    try:
        text = data.decode(detected.encoding)
        if detected.rival:
            raise Invalid(_ambiguity(text, data.decode(detected.rival), detected))
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = ENCODINGS.get(detected.encoding, detected.encoding)
        raise Invalid(f"Line {line} cannot be read as {name}. Choose its encoding, or save it as CSV UTF-8.") from None
    except (LookupError, ValueError):
        raise Invalid(f"There is no encoding {encoding[:40]!r}. Give one such as utf-8, cp1251 or gbk.") from None
    return _plain(text)


def _ambiguity(text: str, other: str, detected: Detected) -> str:
    lines = zip(_plain(text).split("\n"), _plain(other).split("\n"), strict=False)
    number, (one, two) = next((at, pair) for at, pair in enumerate(lines, 1) if pair[0] != pair[1])
    return (
        f"The file is not UTF-8, and its encoding cannot be told. Line {number} reads “{one[:80]}” in "
        f"{detected.encoding} and “{two[:80]}” in {detected.rival}. Give the encoding, or save it as CSV UTF-8."
    )


def _as(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None


def _plain(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
