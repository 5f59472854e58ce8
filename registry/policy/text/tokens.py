"""Token estimates: o200k_base, counted offline. Other vendors' tokenizers count more."""

import toktok

ENCODING = "o200k_base"
_PIECE = 4096


def count_tokens(text: str) -> int:
    """`text` must be encodable: pass it through `jsontext.dumps` or `jsontext.storable` if it came from outside."""
    return int(
        toktok.truncate(text, 2**31, ENCODING)[1]
    )  # For a short text, `batch_count` takes seventy times as long.


def count_in_pieces(text: str) -> int:
    """For text of any length from outside: the tokenizer slows down on one endless word."""
    if len(text) <= _PIECE:
        return count_tokens(text)
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return sum(toktok.batch_count(pieces, ENCODING, threads=1))  # In one call, so that the GIL is given up only once.
