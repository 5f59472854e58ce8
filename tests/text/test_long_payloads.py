"""The short cuts that long results and arguments take give what the plain way gives."""

import json
import random
from collections import Counter

import pytest

from registry.policy.masks import secrets
from registry.policy.masks.scanner import Scanner
from registry.policy.masks.tables import column_detector
from registry.policy.text.jsontext import dumps
from registry.policy.text.redaction import (
    MAX_LOGGED_CHARACTERS,
    NOT_LOGGED,
    REDACTED,
    loggable_result,
    logged_arguments,
    was_too_long,
)
from registry.policy.text.tokens import count_in_pieces, count_tokens

FILLER = "Zoë wrote a few plain words. " * 40_000


def result_of(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    "value",
    [
        result_of("DB_PASSWORD=s4mple\n" + FILLER),
        {"structuredContent": {"rows": [{"token": "s4mple", "about": FILLER[:300]}] * 4000}},
        {"structuredContent": {"value": "s4mple" + FILLER, "name": "password"}, "more": FILLER},
    ],
    ids=["setting", "rows", "labelled-after"],
)
def test_past_the_limit_none_of_the_text_is_kept(value):
    for note in (loggable_result(value), json.loads(logged_arguments(value))):
        assert list(note) == [NOT_LOGGED] and was_too_long(dumps(note))


def test_the_note_still_says_what_was_masked():
    note = loggable_result(result_of(FILLER) | {"_meta": {"toolweir/masked": ["email"]}})
    assert note["_meta"] == {"toolweir/masked": ["email"]} and was_too_long(dumps(note))
    assert not was_too_long(dumps({NOT_LOGGED: "Payloads are not logged for this upstream."}))


def test_the_limit_counts_characters_and_leaves_media_out():
    text = "é" * (MAX_LOGGED_CHARACTERS - 200)
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * 500_000}
    logged = loggable_result({"content": [{"type": "text", "text": text}, image]})
    assert [it.get("text") or it["data"] for it in logged["content"]] == [text, "[image/png, 1,500,000 bytes]"]


def test_looking_only_at_headings_that_end_in_a_cue_misses_no_column():
    narrow = secrets.detectors(strict=False)[-1]
    wide = column_detector(secrets.KIND, rf"{secrets._NAME}\b", secrets.names_a_secret, secrets.is_secret_value)
    scanners = [Scanner([it], lambda _: REDACTED) for it in (narrow, wide)]
    dice, hidden = random.Random(3), 0
    names = ["password", "API key", "Access Token", "db_pass", "client secrets", "token count", "name", "id", "owner"]
    endings = ["", "", "", " 2", " hash", " Hash 2", " (old one)", " [v2]", " #", " é", " reset", "  "]
    for _ in range(2000):
        quote, delimiter = dice.choice(["", "", '"', "**"]), dice.choice([",", ";", "\t", " | "])
        headings = [quote + dice.choice(names) + dice.choice(endings) + quote for _ in range(dice.randrange(2, 5))]
        text = dice.choice(["\n", "\r\n"]).join(map(delimiter.join, [headings, ["s4mple-123"] * len(headings), []]))
        ours, plain = (it.texts([text], Counter()) for it in scanners)
        assert ours == plain
        hidden += REDACTED in ours[0]
    assert hidden > 1000


def test_pieces_counted_together_count_as_they_do_apart():
    dice = random.Random(4)
    for length in (0, 1, 4096, 4097, 30_000):
        text = "".join(dice.choices(["word ", "é", "🧠", "\n", "12", "<|endoftext|>"], k=length))[:length]
        assert count_in_pieces(text) == sum(count_tokens(text[at : at + 4096]) for at in range(0, length, 4096))
