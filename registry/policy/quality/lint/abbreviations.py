"""Abbreviations that a model cannot be expected to know, and that the tool does not spell out."""

# ruff: noqa: RUF001 (the Cyrillic letters are meant)

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from unicodedata import normalize

from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.text.tokens import count_tokens

_WELL_KNOWN = (
    "ACL AI AM AND API ARIA ARN ASCII AWS BCC BMP CC CD CDN CI CIDR CLI CMS CORS CPU CRM CRON CRUD CSRF CSS CSV CVE "
    "CVSS CWE DB DM DNS DOCX DOM DPI EOF ERP ETA EU EUR FAQ FTP GB GBP GCP GID GIF GMT GPG GPS GPT GPU GRPC GUI "
    "GUID GZIP HEAD HMAC HR HTML HTTP HTTPS IAM IANA IBAN ID IDE IMAP IP ISBN ISO JPEG JPG JS JSON JSONL JWT KB KPI "
    "LDAP LLM MB MCP MD MFA MIME ML MS NLP NPM OCR OIDC OK OS OTP PDF PHP PID PM PNG PPTX PR QA QR RAM REST RFC RGB "
    "RPC RSS SAML SDK SEO SHA SKU SLA SMS SMTP SQL SSE SSH SSL SSO SVG TCP TLS TODO TOML TSV TTL TXT UDP UI UID UK "
    "URI URL US USA USD UTC UTF UUID UX VAT VM VPC VPN WEBP WYSIWYG XHTML XLS XLSX XML XSS YAML YYYY MM DD HH SS "
    "БД БИК ГБ ЕС ИИ ИНН ИП КПП МБ НДС ОГРН ООО ОС РФ СМС СНИЛС США ФИО"
)
_KNOWN = frozenset(_WELL_KNOWN.split())
_LETTER = "A-Za-z\u00c0-\u024f\u0400-\u04ff"
_IN_PROSE = re.compile(
    rf"(?<![{_LETTER}0-9_'\"`=/.:-])([A-Z]{{2,5}}|[\u0400-\u042f]{{2,5}})s?(?![{_LETTER}0-9_'\"`]|-\d)"
)
_IN_A_NAME = re.compile(r"(?<![a-z0-9])[b-df-hj-np-tv-xz]{2,5}(?![a-z0-9])")


def unexplained(subjects: Sequence[Subject], glossary: Collection[str]) -> Iterator[Note]:
    known = _KNOWN | {normalize("NFKC", term).upper() for term in glossary}
    users = defaultdict(list)
    for subject in subjects:
        for term in _terms(subject):
            if term not in known and term.casefold() != subject.group.casefold():
                users[term].append(subject)
    for term, group in users.items():
        message = f"{term} is not spelled out in {listed([subject.name for subject in group])}."
        fix = (
            f'Write it in full once, as in "… ({term})". If your agents are told it elsewhere, add it to the glossary.'
        )
        yield Note("abbreviation", "warning", tuple(group), message, fix)


@lru_cache(maxsize=20_000)
def _terms(subject: Subject) -> list[str]:
    """Those of the name and the first sentence, by which the tool is chosen."""
    text = normalize("NFKC", f"{subject.description} {subject.parameter_prose}")
    # A full-width colon is punctuation, where a plain one may be part of a value.
    opening = normalize("NFKC", subject.opening.replace("\uff1a", " "))
    in_prose = [term for term in _IN_PROSE.findall(opening) if not _is_a_shouted_word(term)]
    terms = dict.fromkeys([*in_prose, *map(str.upper, _IN_A_NAME.findall(subject.own_name))])
    spoken = " ".join([subject.description, *re.findall(r"\(([^()]+)\)", subject.parameter_prose)])
    initials = "".join(word[0] for word in re.findall(f"[{_LETTER}]+", spoken)).upper() if terms else ""
    # A query language that a parameter teaches by example needs no long name.
    terms = {term: None for term in terms if subject.parameter_prose.count(term) < 2}
    return [term for term in terms if term not in initials and not _is_glossed(term, text)]


def _is_a_shouted_word(term: str) -> bool:
    """A common word is one token. So are many pairs of letters, which therefore go by a list."""
    if len(term) == 2 and term.isascii():
        return term in {"AS", "AT", "BE", "BY", "DO", "IF", "IN", "IS", "IT", "NO", "OF", "ON", "OR", "TO"}
    return bool(re.search("[AEIOUYАЕИОУЫЭЮЯ]", term)) and count_tokens(f" {term.lower()}") == 1


def _is_glossed(term: str, text: str) -> bool:
    return bool(
        re.search(rf"(?i)\({term}s?\)|(?<![{_LETTER}]){term}s?( ?\(| (means|stands for|=|— это) |即|是指)", text)
    )
