"""Personal data. A checksum or a numbering plan decides where there is one, and else the words beside a number."""

import ipaddress
import re
from collections.abc import Sequence
from functools import cache

import phonenumbers
from stdnum import iban, luhn

from registry.policy.masks.json_tables import json_column_detector
from registry.policy.masks.scanner import Detector, Span
from registry.policy.masks.tables import column_detector

_LETTER = r"(?:[A-Za-z0-9]|[\xc3-\xd3][\x80-\xbf])"
_TOP_DOMAIN = r"(?:[A-Za-z]{2,}\b|(?:[\xce-\xd3][\x80-\xbf]){2,})"
_EMAIL = rf"(?:{_LETTER}|_)(?:{_LETTER}|[_.%+-]|'[A-Za-z])*(?:@|%40)(?:(?:{_LETTER}|-)+\.)+{_TOP_DOMAIN}"
_NOT_A_DOMAIN = re.compile(rb"v?\d+\.\d|\dx\.|openssh\.com$")
_FILE_ENDINGS = tuple(
    b".png .jpg .jpeg .gif .svg .webp .css .js .mjs .ts .json .html .txt .gz .tgz .patch "
    b".service .socket .timer .target .slice".split()
)
_IN_A_URL = re.compile(rb"(?:://[^\s/@\"']*:|(?:ssh|git|ftp|https?|sql|postgres|redis|mongodb)://)\Z")


def _email(text: bytes, start: int, end: int) -> Sequence[Span]:
    found = text[start:end]
    if (
        found.startswith(b"git@")
        or found.endswith(_FILE_ENDINGS)
        or _NOT_A_DOMAIN.match(found, found.find(b"@") + 1 or len(found))
    ):
        return ()
    if text[start - 1 : start] in b":/" and _IN_A_URL.search(_before(text, start)):
        return ()
    return [(start + 2 if found[1:2] == b"'" and found[0] in b"bfru" else start, end)]


def _before(text: bytes, start: int, length: int = 60) -> bytes:
    return text[max(0, start - length) : start].rpartition(b"\xff")[2]


_JOINS_BEFORE, _JOINS_AFTER = re.compile(rb"\d\.|[\dA-Fa-f]-"), re.compile(rb"[.-]\d")


def _is_part_of_more(text: bytes, start: int, end: int) -> bool:
    """Of a decimal number, a version, a path or an identifier with dashes."""
    return bool((start > 1 and _JOINS_BEFORE.match(text, start - 2)) or _JOINS_AFTER.match(text, end))


_CARD = r"\b(?:(?:[2-6]\d{3}|1800|0604)\d{8,15}|[2-6]\d{3}(?:(?: \d{3,6}){2,4}|(?:-\d{3,6}){2,4}))\b"
_BRANDED = re.compile(
    rb"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6011|6[245]\d\d|35[2-8]\d)\d{12}|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}"
)
_CARD_WORDS = re.compile(rb"card(?!inal)|(?<![a-z])(?:cc|ccn|pan|visa|amex|maestro|credit|debit|jcb)(?![a-z])")
_ID_WORDS = re.compile(
    rb"(?:(?:[\W_]|^)(?i:ids?|ts|time\w*|seed|size|bytes|nonce|hash|inode|at)|[a-z]I[dD]s?)\W{1,6}\Z|/\Z"
)


def _card(text: bytes, start: int, end: int) -> Sequence[Span]:
    """One number in ten passes Luhn's check, so a bare one also needs a brand's prefix and length, or a word."""
    before = _before(text, start)
    is_named = _CARD_WORDS.search((before + b" " + text[end : end + 24].partition(b"\n")[0]).lower())
    groups = re.split(rb"[ -]", text[start:end])
    if _is_part_of_more(text, start, end) or (not is_named and _ID_WORDS.search(before[-20:])):
        return ()
    for count in range(len(groups), 0, -1):  # Its security code may follow as if it were one more group.
        digits = b"".join(groups[:count])
        if 12 <= len(digits) <= 19 and (is_named or _BRANDED.fullmatch(digits)) and luhn.is_valid(digits.decode()):
            return [(start, start + len(digits) + count - 1)]
    return ()


_IBAN = r"\b[A-Za-z]{2}\d\d(?:[A-Z0-9]{11,30}|[a-z0-9]{11,27}|(?:[ -][A-Za-z0-9]{4}){2,7}(?:[ -][A-Za-z0-9]{1,3})?)\b"
_AS_DIGITS = {code: str(code - 55) for code in range(ord("A"), ord("Z") + 1)}


def _iban(text: bytes, start: int, end: int) -> Sequence[Span]:
    groups = re.split("[ -]", text[start:end].decode().upper())
    for count in range(len(groups), 0, -1):  # A word of four letters may follow it.
        number = "".join(groups[:count])
        # The library's whole check is slow, and the remainder alone rules out 96 in 97.
        if int((number[4:] + number[:4]).translate(_AS_DIGITS)) % 97 == 1 and iban.is_valid(
            number, check_country=False
        ):
            return [(start, start + len(number) + count - 1)]
    return ()


def _ssn(text: bytes, start: int, end: int) -> Sequence[Span]:
    found = re.search(rb"(?!000|666)\d{3}([ .-]?)(?!00)\d\d\1(?!0000)\d{4}\Z", text[start:end][-11:])
    return [(end - len(found[0]), end)] if found and not _is_part_of_more(text, end - len(found[0]), end) else ()


_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_HEX = r"[0-9A-Fa-f]{1,4}"
_IPV6 = rf"\b{_HEX}(?:(?::{_HEX}){{7}}|(?::{_HEX})*::(?:{_HEX}(?::{_HEX})*\b)?)"
_BEFORE_A_VERSION = re.compile(
    rb"(?:(?:version|release|\bver|\bv|\brev|build|section|chapter|\boid|\xc2\xa7)s?\W{0,5}"
    rb"|[=<>~!]= ?|[\^~]|[a-z][/-]|\d\.)\Z"
)
_AFTER_A_VERSION = re.compile(rb"\.\w|[+~]\w|-[a-z]|-\d(?![\d.])")


def _ipv4(text: bytes, start: int, end: int) -> Sequence[Span]:
    """Loopback addresses and netmasks are nobody's."""
    if text.startswith((b"0.", b"127.", b"255."), start) or _AFTER_A_VERSION.match(text, end):
        return ()
    is_version = _BEFORE_A_VERSION.search(_before(text, start, 16).lower())
    return () if is_version and (end - start < 12 or is_version[0][-1:] not in b"/- =") else [(start, end)]


def _ipv6(text: bytes, start: int, end: int) -> Sequence[Span]:
    """Not a fingerprint, a slice such as [100::2], or a name in C++."""
    found = text[start:end]
    groups = [group for group in found.split(b":") if group]
    if len(groups) < 2 or max(map(len, groups)) < 3 or not re.search(rb"\d", found):
        return ()
    if len(groups) == 2 and len(groups[0]) < 4:
        return ()
    try:
        ipaddress.IPv6Address(found.decode())
    except ValueError:
        return ()
    return [(start, end)]


_NUMBER = r"\(?\d(?:[ .-]?\(?\d\)?){6,}(?: ?(?:x|ext\.? ?)\d{1,6})?"
_PHONE_WORDS = (
    r"(?i:(?:phone|\btel|mobile|\bcell|\bfax|\bdesk|whatsapp|\bsms|msisdn)(?:[ _-]?(?:number|no|nr|num))?s?"
    r"|\b(?:call|text|ring|reach|contact|dial|answer|message|register)(?:s|ed|ing)?(?: (?:me|us|him|her|them|back))?"
    r"(?: (?:at|on|to))|\b(?:call|text|ring) (?:me|us)|\bdial|\b(?:my|your|his|her) (?:registered|number))"
)
_CHINESE_PHONE_WORDS = "(?:电话|電話|手机|手機)(?:号码|號碼|号|號)?(?:是|\uff1a)?"
_RUSSIAN_PHONE_WORDS = r"(?:т|Т)ел(?:ефон(?:а|у)?|\.)"  # noqa: RUF001
_UP_TO_A_NUMBER = r"""(?:[\s:=#."'>*\[]{1,6}|": \[\s+"?)"""
_TRAILING_NUMBER = re.compile(rb"\+?\(?\d[\d ().-]*(?:(?:x|ext\.? ?)\d+)?\Z")
_NEXT_IN_A_LIST = re.compile(rf"""["']?,\s*+["']?(\+?{_NUMBER})""".encode())
_NOT_A_PHONE = re.compile(
    rb"\+?(?:19|20)\d\d([.-])[01]?\d\1[0-3]?\d(?!\d)|[0-3]?\d([.-])[0-3]?\d\2(?:19|20)\d\d|\+?\d+\.\d+$|\d{1,3}(?:\.\d{1,3}){3}$"
)


def _could_be_a_phone(text: bytes, start: int, end: int) -> Sequence[Span]:
    number = text[start:end].partition(b"x")[0].removesuffix(b"e")
    if not 7 <= len(number.translate(None, b" ().+-")) <= 15 or _NOT_A_PHONE.match(number):
        return ()
    if text[end : end + 1].isalnum() or _is_part_of_more(text, start, end):
        return ()
    return [(start, end - (number.endswith(b")") and number.count(b")") > number.count(b"(")))]


def _after_phone_words(text: bytes, start: int, end: int) -> Sequence[Span]:
    number = _TRAILING_NUMBER.search(text, start, end) if end - start < 100 else None
    if not number:
        return ()
    spans = [*_could_be_a_phone(text, number.start(), end)]
    is_in_a_list = b"[" in text[start:end]
    while is_in_a_list and (following := _NEXT_IN_A_LIST.match(text, end)):
        spans += _could_be_a_phone(text, *following.span(1))
        end = following.end()
    return spans


def _before_phone_words(text: bytes, start: int, end: int) -> Sequence[Span]:
    return _could_be_a_phone(text, start, start + len(re.sub(rb"\W+[A-Za-z]+\Z", b"", text[start:end][:100])))


def _international(text: bytes, start: int, end: int) -> Sequence[Span]:
    if text[start - 1 : start].isalnum():
        return ()
    found = text[start:end][:40]
    for _ in range(3):  # Another number may follow after a space.
        if (spans := _could_be_a_phone(text, start, start + len(found))) and _is_in_a_plan(found):
            return spans
        found = found.rpartition(b" ")[0]
    return ()


def _is_in_a_plan(found: bytes) -> bool:
    """By its country's lengths, since parsing each number takes ten times as long."""
    digits = found.partition(b"x")[0].replace(b"(0)", b"").translate(None, b" ().+-e")
    code, lengths = _plan(digits[:3])
    national = digits[len(code) :]
    if len(national) not in lengths and len(national.removeprefix(b"0")) not in lengths:
        return False
    # A line that a diff adds may be any number, so a short run of digits must be one that is really given out.
    is_short_run = found[1:].isdigit() and len(found) < 12
    return not is_short_run or phonenumbers.is_valid_number(phonenumbers.PhoneNumber(int(code), int(national)))


@cache
def _plan(opening: bytes) -> tuple[bytes, frozenset[int]]:
    """The country code that these three digits begin with, and the lengths of its numbers."""
    codes = (opening[:size] for size in (1, 2, 3))
    return next(((code, lengths) for code in codes if (lengths := _lengths(code))), (b"", frozenset()))


def _lengths(code: bytes) -> frozenset[int]:
    regions = phonenumbers.region_codes_for_country_code(int(code)) if code and not code.startswith(b"0") else ()
    plans = (phonenumbers.PhoneMetadata.metadata_for_region(region) for region in regions)
    return frozenset(
        length for plan in plans if plan and plan.general_desc for length in plan.general_desc.possible_length
    )


def _national(text: bytes, start: int, end: int) -> Sequence[Span]:
    among_numbers = re.fullmatch(rb"\d ", text[max(0, start - 2) : start]) and b"-" not in text[start:end]
    is_long_enough = len(text[start:end].translate(None, b" ().-")) >= 10
    return _could_be_a_phone(text, start, end) if is_long_enough and not among_numbers else ()


_NORTH_AMERICAN = r"(?:\b(?:00)?1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\b\d{3}-\d{3}-|\b\d{3}\.\d{3}\.)\d{4}(?:x\d{1,6})?\b"
_WITH_TRUNK_PREFIX = r"(?:\(0[1-9]\d{0,3}\)|\b0[1-9]\d{1,2}) \d{2,4}(?: \d{2,4}){1,3}\b"

_A_NUMBER = re.compile(rb"'?[+(]*\d(?:[ ()./-]{0,3}+\d){6,18}+(?: ?(?:x|ext\.? ?)\d{1,6})?")


def _columns(kind: str, names: str) -> list[Detector]:
    """In a table, the word that tells what a number is stands far above it."""
    heading = re.compile(rf"(?:{names})(?:[ _-]?(?:number|num|no))?[ _-]?\d?$", re.IGNORECASE)
    return [
        detector(kind, f"(?i:{names})", heading.search, lambda _, cell: _A_NUMBER.fullmatch(cell))
        for detector in (column_detector, json_column_detector)
    ]


DETECTORS = (
    *_columns("phone", r"phone|\btel\b|mobile|\bcell\b|fax"),
    *_columns("us_ssn", r"ssn|social.?security"),
    *_columns("card", r"card|\bcc|\bpan\b"),
    Detector("email", _EMAIL, _email),
    Detector("card", _CARD, _card),
    Detector("iban", _IBAN, _iban),
    Detector("us_ssn", r"\b\d{3}-\d\d-\d{4}\b", _ssn),
    Detector("us_ssn", r"(?i:ssn|social.security)(?i:[\W_]|number|no|is){0,12}\d{3}[ .]?\d\d[ .]?\d{4}\b", _ssn),
    Detector("ip", rf"\b(?:{_OCTET}\.){{3}}{_OCTET}\b", _ipv4),
    Detector("ip", _IPV6, _ipv6),
    Detector("phone", rf"{_PHONE_WORDS}(?: is)?{_UP_TO_A_NUMBER}\+?{_NUMBER}", _after_phone_words),
    Detector(
        "phone",
        rf"(?:{_CHINESE_PHONE_WORDS}|{_RUSSIAN_PHONE_WORDS}){_UP_TO_A_NUMBER}?\+?{_NUMBER}",
        _after_phone_words,
    ),
    Detector("phone", rf"\+{_NUMBER}", _international),
    Detector("phone", rf"{_NORTH_AMERICAN}|{_WITH_TRUNK_PREFIX}", _national),
    Detector("phone", rf"{_NUMBER}[ -]\(?(?i:office|fax|mobile|cell|home)\b", _before_phone_words),
)
