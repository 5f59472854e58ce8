"""Token estimates: o200k_base, counted offline. Other vendors' tokenizers count more."""

from collections.abc import Iterable

import toktok

ENCODING = "o200k_base"


def count_tokens(text: str) -> int:
    """`text` must be encodable: pass it through `jsontext.dumps` or `jsontext.storable` if it came from outside."""
    return count_each([text])[0]


def count_each(texts: Iterable[str]) -> list[int]:
    return list(toktok.batch_count(texts, ENCODING, threads=1))
