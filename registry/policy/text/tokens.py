"""Token estimates: o200k_base, counted offline. Other vendors' tokenizers count more."""

import toktok

ENCODING = "o200k_base"


def count_tokens(text: str) -> int:
    """`text` must be encodable: pass it through `jsontext.dumps` or `jsontext.storable` if it came from outside."""
    return int(
        toktok.truncate(text, 2**31, ENCODING)[1]
    )  # For a short text, `batch_count` takes seventy times as long.
