from hypothesis import given
from hypothesis import strategies as st

from registry.policy.text.worddiff import word_diff
from tests.support.strategies import quick

prose = st.lists(st.sampled_from(["one", "two", " ", "\n", ".", "删除", "<b>"]), max_size=30).map("".join)


@quick
@given(prose, prose)
def test_the_pieces_spell_both_texts(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after


def test_only_the_changed_word_is_marked():
    assert [it for it in word_diff("Lists all tasks.", "Lists open tasks.") if it[0] != "same"] == [
        ("removed", "all"),
        ("added", "open"),
    ]
