"""Text in any script as the ranker and lint read it: words, their stems, and their fragments."""

# ruff: noqa: RUF001 (the Cyrillic letters are meant)

import re
import threading
import unicodedata
from functools import cache, lru_cache

import Stemmer

_HAN = "\u3400-\u9fff\U00020000-\U0003134f"
_SYLLABLES = f"{_HAN}\u3005\u3040-\u30fa\u30fc-\u30ff\uac00-\ud7af"
"""Chinese, Japanese and Korean, where a word is about two characters, and a run of them is several words."""
_UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Burmese and Khmer: alphabets with no spaces between words."""
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are no letters to `\w`.
_UNSPACED = _SYLLABLES + _UNSPACED_LETTERS
_RUN = re.compile(rf"([{_SYLLABLES}]+)|([{_UNSPACED_LETTERS}]+)|((?:[^\W_{_UNSPACED}]+|[{_INDIC}])+)")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_OPTIONAL_MARKS = re.compile(
    "(?<![\u0438\u0418\u0443\u0423])\u0306|[\u0300-\u0305\u0307-\u036f]"  # Accents; not what makes a short i or u.
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u00ad]"  # Hebrew and Arabic vowels; soft hyphens.
)
_VARIANTS = str.maketrans("\u0142\u0141\u00f8\u00d8\u0111\u0110\u0131\u06cc\u06a9", "lLoOdDi\u064a\u0643")
_CAMEL = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_CYRILLIC_CAMEL = re.compile("(?<=[\u0430-\u045f])(?=[\u0400-\u042f])")
_FILLER = (
    "a about am an and any are as at be been but by can could d do does for from had has have how i if in into is it "
    "its ll m me my of on or our please s should so some t that the their them then there these they this those to us "
    "ve was we were what when where which who will with would you your "
    "а бы в вы да для до его ее если есть же за и из или их к как ли мне мой моя мы на о об он она они от по "
    "пожалуйста при с со то у что это я في من على عن الى"
)
STOP_WORDS = frozenset(_FILLER.split())
_FRAGMENT = 4
_STEMMERS = {"CYRILLIC": "russian", "ARABIC": "arabic", "GREEK": "greek", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
_stemming = threading.Lock()


def plain(text: str) -> str:
    """Without what people leave out or type in several ways: accents, vowel points and full-width forms."""
    if text.isascii():
        return text
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).translate(_VARIANTS)


def words_of(text: str) -> list[str]:
    """In lower case, without stop words. Names split at `_` and at capitals; unspaced scripts give overlapping runs."""
    if text.isascii():
        return [word for word in map(str.lower, _CAMEL.findall(text)) if word not in STOP_WORDS]
    found: list[str] = []
    for syllables, letters, spaced in _RUN.findall(plain(text)):
        if spaced:
            found += _CAMEL.findall(spaced) if spaced.isascii() else _CYRILLIC_CAMEL.split(spaced)
        else:
            found += _runs(syllables, 2) if syllables else _runs(letters, 3)
    return [word for word in map(str.casefold, found) if word not in STOP_WORDS]


def _runs(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(max(len(text) - size + 1, 1))]


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.match(word))


def length_in_words(text: str) -> float:
    """About what the same text would have in a script with spaces."""
    if text.isascii():
        return len(text.split())
    return sum(len(syllables) / 2 or len(letters) / 5 or 1 for syllables, letters, _ in _RUN.findall(plain(text)))


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language)


@lru_cache(maxsize=50_000)
def stem_of(word: str) -> str:
    """By the commonest language of its script. Fragments make up for the others."""
    script = unicodedata.name(word[:1] or " ", "").partition(" ")[0]
    with _stemming:
        return str(_stemmer(_STEMMERS.get(script, "english")).stemWord(word))


@lru_cache(maxsize=50_000)
def fragments_of(word: str) -> tuple[str, ...]:
    """They match across typing mistakes, compounds, and the endings of languages that the stemmer does not know."""
    if ideographs := _IDEOGRAPH.findall(word):
        return tuple(ideographs)
    return tuple(_runs(f" {word[:40]} ", _FRAGMENT))
