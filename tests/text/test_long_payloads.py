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
    redact,
)
from registry.policy.text.tokens import count_in_pieces, count_tokens

FILLER = "Zoë wrote a few plain words. " * 40_000


def result_of(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    "value",
    [
        result_of("DB_PASSWORD=s4mple\n" + FILLER),
        result_of("our own s4mple-credential " + FILLER),
        result_of("name,password\n" + "ada,s4mple\n" * 3000 + FILLER),
        result_of(json.dumps({"file": json.dumps([{"name": "Authorization", "value": "s4mple"}, FILLER])})),
        {"structuredContent": {"rows": [{"token": "s4mple", "about": FILLER[:300]}] * 4000}},
        {"structuredContent": {"value": "s4mple" + FILLER, "name": "password"}, "more": FILLER},
    ],
    ids=["setting", "known", "table", "nested", "rows", "labelled-after"],
)
def test_past_the_limit_the_opening_is_redacted_as_in_the_whole(value):
    known = ["s4mple-credential"]
    whole = dumps(redact(value, known))
    for note in (loggable_result(value, known), json.loads(logged_arguments(value, known))):
        assert note[NOT_LOGGED].endswith(" characters, too long to keep")
        assert "s4mple" not in dumps(note)
        assert whole.startswith(note["opening"])


def test_the_note_has_an_opening_and_still_says_what_was_hidden():
    note = loggable_result(result_of("DB_PASSWORD=s4mple\n" + FILLER) | {"_meta": {"toolweir/masked": ["email"]}})
    assert len(note["opening"]) == 2000 and f"DB_PASSWORD={REDACTED}" in note["opening"]
    assert note["_meta"] == {"toolweir/masked": ["email"], "toolweir/hiddenOnlyInLog": True}


def test_a_secret_that_the_cut_splits_is_not_drawn_into_the_opening():
    for length in range(31_900, 32_000, 5):
        text = f"ghp_{'a' * length} s4mple-{'credential' * 10} {FILLER}"
        assert "s4mple" not in dumps(loggable_result(result_of(text), [f"s4mple-{'credential' * 10}"]))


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
