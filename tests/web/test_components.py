import html
import json
import re

import pytest
from django import forms
from hypothesis import given, settings
from hypothesis import strategies as st

from console.web.forms.base import errors_onto
from console.web.layout.charts import round_ceiling, waterfall
from console.web.templatetags.text import duration, json_block, visible
from registry.policy.errors import Conflict, Invalid

quick = settings(derandomize=True, max_examples=100, deadline=None)
ascii_text = st.text(st.characters(codec="ascii", exclude_characters="\x7f"))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | ascii_text,
    lambda inner: st.lists(inner) | st.dictionaries(ascii_text, inner),
    max_leaves=8,
)


@pytest.mark.parametrize("hidden", ["\u200b", "\u202e", "\u2066", "\ufeff", "\x1b", "\u3164", "\U000e0041", "\ud800"])
def test_a_character_that_draws_nothing_is_shown_by_its_code_point(hidden):
    assert re.fullmatch(rf"a<span [^<>]*>U\+{ord(hidden):04X}</span>b".encode(), visible(f"a{hidden}b").encode())


def test_ordinary_text_in_any_script_is_left_alone():
    assert visible("naïve 日本語 עברית ✔️\n\t") == "naïve 日本語 עברית ✔️\n\t"


@quick
@given(json_values)
def test_coloured_json_reads_back_as_the_same_value(value):
    text = re.sub(r'</?(pre|span)( [a-z]+="[a-z0-]+")*>', "", json_block(json.dumps(value)))
    assert "<" not in text
    assert json.loads(html.unescape(text)) == value


@pytest.mark.parametrize(
    ("milliseconds", "text"),
    [(None, "–"), (0.2, "<1 ms"), (999.7, "1.0 s"), (59_990, "1 min 0 s"), (3_720_000, "1 h 2 min")],
)
def test_a_duration_takes_the_unit_that_suits_it(milliseconds, text):
    assert duration(milliseconds) == text


@quick
@given(st.integers(0, 10**12))
def test_an_axis_reaches_its_value_without_dwarfing_it(value):
    assert value <= round_ceiling(value) <= max(2, 2 * value)


@quick
@given(st.lists(st.tuples(st.integers(0, 10**8), st.integers(0, 10**5))))
def test_a_timeline_keeps_its_order_and_stays_in_its_box(intervals):
    spans = waterfall(sorted(intervals))
    assert [span.x for span in spans] == sorted(span.x for span in spans)
    assert all(span.x >= 0 and span.x + span.width <= 100.02 for span in spans)


def test_idle_time_does_not_flatten_a_timeline():
    assert min(span.width for span in waterfall([(0, 10), (60_000, 10)])) > 30


class NoteForm(forms.Form):
    allow = forms.CharField()


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (Invalid(fields={"allow.2": "Bad.", "other": "Worse."}), {"allow": ["Bad."], "__all__": ["other: Worse."]}),
        (
            Conflict("Too late.", theirs={"allow": ["*"]}),
            {"__all__": ["Too late."], "allow": ['Someone else changed this. It is now: ["*"]']},
        ),
    ],
)
def test_a_refusal_lands_on_its_field_or_else_on_the_form(error, shown):
    form = NoteForm({"allow": "x"})
    with errors_onto(form):
        raise error
    assert form.errors == shown
