"""Sample results of a given size. Like real ones, they use words that a search for secrets stops at, and hold none."""

import json
import random
from functools import cache
from typing import Any

SHAPES = ("rows", "prose", "structured")
STAMP = "@stamp@"
"""Stands for words that name the call, so that no two results are the same."""
_SENTENCES = (
    "The key finding of {} is that exports slow down at the end of the quarter.",
    "Ticket {} asks why the password reset mail arrives late.",
    "Each token of order {} was counted twice, so the invoice was too high.",
    "Zoë moved the review of plan {} to Thursday — nobody objected.",
    "The primary key of table {} is a number, and its index is rebuilt every night.",
    'A customer wrote "the upload stops halfway" about file {}.',
    "Release {} went out on time, and support saw no rise in questions.",
    "See https://docs.example.com/guides/{} for how authorization works.",
    "Warehouse {} counts its stock on Mondays and ships on the other days.",
    "The team agreed to measure build {} again before they change anything.\n",
)


def _sentence(dice: random.Random) -> str:
    return dice.choice(_SENTENCES).format(dice.randrange(100_000))


@cache
def prose(size: int) -> str:
    dice = random.Random(size)
    return " ".join(_sentence(dice) for _ in range(size // 60 + 1))[:size]


def _rows(size: int) -> list[dict[str, Any]]:
    dice, rows = random.Random(size), list[dict[str, Any]]()
    while size > 0:
        row = {
            "id": len(rows) + 1,
            "key": f"PROJ-{dice.randrange(10_000)}",
            "title": _sentence(dice),
            "owner": {"name": f"sample user {dice.randrange(50)}", "active": dice.random() < 0.9},
            "labels": dice.sample(["billing", "export", "keyboard", "urgent", "mobile"], 2),
            "commit": f"{dice.getrandbits(160):040x}",
            "updated_at": f"2026-03-{dice.randrange(1, 29):02}T{dice.randrange(24):02}:15:00Z",
        }
        rows.append(row)
        size -= len(json.dumps(row))
    return rows


@cache
def template(kind: str) -> str:
    """The JSON of a tool's result, with `STAMP` in it. A structured one has its rows twice, as the protocol advises."""
    shape, size = kind.split()
    result: dict[str, Any] = {"resultType": "complete"}
    if shape == "prose":
        text = f"{STAMP}. {prose(int(size))}"
    elif shape == "rows":
        text = json.dumps({"about": STAMP, "rows": _rows(int(size))})
    else:
        result["structuredContent"] = {"about": STAMP, "rows": _rows(int(size) // 2)}
        text = json.dumps(result["structuredContent"])
    return json.dumps({**result, "content": [{"type": "text", "text": text}]})


@cache
def _parsed(kind: str) -> Any:
    return json.loads(template(kind))


def is_whole(result: dict[str, Any], kind: str, stamp: str) -> bool:
    expected = _parsed(kind)
    structured = expected.get("structuredContent") and {**expected["structuredContent"], "about": stamp}
    text = expected["content"][0]["text"].replace(STAMP, stamp, 1)
    texts = [part.get("text") for part in result.get("content", ())]
    return texts == [text] and result.get("structuredContent") == structured
