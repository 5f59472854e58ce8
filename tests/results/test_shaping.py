import json

from hypothesis import given
from hypothesis import strategies as st

from registry.policy.results.notices import with_room_for_notice
from registry.policy.results.shaping import TRUNCATED, cap_result, result_tokens
from registry.policy.schemas.validators import compile_schema
from tests.support.clients import text_of
from tests.support.strategies import json_values, quick
from tests.support.upstreams.fake import PNG, text

long_texts = st.builds(lambda word, times: f"{word} " * times, st.text(max_size=6), st.integers(0, 150))
caps = st.integers(60, 400)
ROW = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "body": {"type": "string"}},
    "required": ["id", "body"],
}
PAGE = {"type": "object", "properties": {"rows": {"type": "array", "items": ROW}}, "required": ["rows"]}


@quick
@given(st.lists(long_texts | json_values(long_texts).map(json.dumps), max_size=4), caps)
def test_a_result_is_either_untouched_or_within_the_cap_and_marked(texts, cap):
    result = {"content": [{"type": "text", "text": it} for it in texts]}
    capped = cap_result(result, max_tokens=cap)
    assert result_tokens(capped) <= cap
    assert (TRUNCATED in capped.get("_meta", {})) == (result_tokens(result) > cap) == (capped is not result)


@quick
@given(st.lists(long_texts, max_size=20), caps)
def test_a_cut_result_still_fits_the_output_schema_and_keeps_the_first_rows(bodies, cap):
    page = {"rows": [{"id": index, "body": body} for index, body in enumerate(bodies)]}
    capped = cap_result({**text(json.dumps(page)), "structuredContent": page}, max_tokens=cap, output_schema=PAGE)
    assert result_tokens(capped) <= cap
    assert compile_schema(with_room_for_notice(PAGE)).is_valid(kept := capped["structuredContent"])
    assert [row["id"] for row in kept["rows"]] == list(range(len(kept["rows"])))


def test_the_notice_says_how_much_is_missing_and_how_to_narrow():
    rows = json.dumps([{"id": index, "title": "some words"} for index in range(500)])
    capped = cap_result(text(rows), max_tokens=300, parameters=["owner", "per_page"])
    assert 0 < len(json.loads(capped["content"][0]["text"])) < 500
    assert f"{result_tokens(text(rows)):,}" in text_of(capped) and "per_page" in text_of(capped)


def test_a_result_that_no_cut_can_keep_valid_becomes_an_error():
    schema = {"type": "object", "properties": {"rows": {"type": "array", "minItems": 900}}, "required": ["rows"]}
    capped = cap_result(
        {"content": [], "structuredContent": {"rows": [*range(900)]}}, max_tokens=100, output_schema=schema
    )
    assert capped["isError"] and "structuredContent" not in capped


def test_audio_is_neither_counted_nor_cut():
    audio = {"type": "audio", "mimeType": "audio/wav", "data": PNG}
    assert result_tokens({"content": [audio]}) == 0
    assert audio in cap_result({"content": [*text("word " * 500)["content"], audio]}, max_tokens=80)["content"]
