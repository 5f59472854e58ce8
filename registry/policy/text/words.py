"""Text as the ranker and lint read it: words, their stems, and their fragments."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Thai, Japanese, Chinese and Korean, where a run of letters is more than one word."""
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CAMEL = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_FILLER = (
    "a about am an and any are as at be been but by can could d do does for from had has have how i if in into is it "
    "its ll m me my of on or our please s should so some t that the their them then there these they this those to us "
    "ve was we were what when where which who will with would you your"
)
STOP_WORDS = frozenset(_FILLER.split())
_FRAGMENT = 4
_stemmer, _stemming = Stemmer.Stemmer("english"), threading.Lock()


def words_of(text: str) -> list[str]:
    """In lower case, without stop words. Names split at `_` and at capitals; unspaced scripts give each pair."""
    found: list[str] = []
    for unspaced, spaced in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1))]
        else:
            found += _CAMEL.findall(spaced) if spaced.isascii() else [spaced]
    return [word for word in map(str.casefold, found) if word not in STOP_WORDS]


@lru_cache(maxsize=50_000)
def stem_of(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))


@lru_cache(maxsize=50_000)
def fragments_of(word: str) -> tuple[str, ...]:
    """They match across typing mistakes, compounds, and the endings of languages that the stemmer does not know."""
    padded = f" {word[:40]} "
    return tuple(padded[start : start + _FRAGMENT] for start in range(max(len(padded) - _FRAGMENT + 1, 1)))
