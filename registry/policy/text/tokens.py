"""Token estimates: o200k_base, counted offline. Other vendors' tokenizers count more."""

import threading

import toktok

ENCODING = "o200k_base"
_PIECE = 4096
_CACHES = 32
_thread = threading.local()


def load_vocabulary() -> None:
    """Ahead of the first count. It starts no thread, so a fork may follow."""
    toktok.batch_count([], ENCODING)


def count_tokens(text: str) -> int:
    """`text` must be encodable: pass it through `jsontext.dumps` or `jsontext.storable` if it came from outside."""
    _take_a_small_cache()
    # For a short text, `batch_count` takes fifty times as long.
    return int(toktok.truncate(text, 2**31, ENCODING)[1])


def count_in_pieces(text: str) -> int:
    """For text of any length from outside: the tokenizer slows down on one endless word."""
    if len(text) <= _PIECE:
        return count_tokens(text)
    _take_a_small_cache()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return sum(toktok.batch_count(pieces, ENCODING, threads=1))  # In one call, so that the GIL is given up only once.


def _take_a_small_cache() -> None:
    """toktok has 32 MiB for caches of words. Two threads would take it all, and the rest count at half the speed.

    The threads of a batch divide it instead, and leave their caches to the next thread that counts. No count depends
    on this.
    """
    if not hasattr(_thread, "has_cache"):
        _thread.has_cache = True
        toktok.batch_count(["a"] * _CACHES, ENCODING, threads=_CACHES)
