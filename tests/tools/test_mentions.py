import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.config.checks import warnings
from registry.policy.text.sentences import sentences
from registry.policy.tools.mentions import linked
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.tools.preview import preview_surface
from tests.support.policy import add_catalog, put
from tests.support.strategies import quick
from tests.support.upstreams.fake import tool


@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("Shows it. Use a write tool, e.g. [[git/commit]], afterwards. Done.", "Shows it. Done."),
        ("Use [[git/commit]], i.e. the tool that writes. Done.", "Done."),
        ("Zeigt es. Danach z. B. [[git/commit]] nutzen.", "Zeigt es."),
        ("Lists tags, branches, etc. Then use [[git/commit]].", "Lists tags, branches, etc."),
        ("[[git/commit]] etc. are writes. Done.", "Done."),
        ("Shows it. (See [[git/commit]].) Done.", "Shows it. Done."),
        ('Says "clean." Then use [[git/commit]].', 'Says "clean."'),
        ("Shows it. Use a write tool,\nsuch as [[git/commit]], to\nsave it.\nDone.", "Shows it.\nDone."),
        ("Steps:\n1. Look.\n2. Call [[git/commit]].\n3. Rest.", "Steps:\n1. Look.\n3. Rest."),
        ("Tools:\n- this one\n- [[git/commit]]\n\nDone.", "Tools:\n- this one\n\nDone."),
        ("显示状态\uff01然后使用[[git/commit]]。完成。", "显示状态\uff01完成。"),
        ("Shows it. Then [[ git/commit ]].", "Shows it."),
    ],
)
def test_a_sentence_about_a_tool_out_of_sight_is_left_out_whole(written, left):
    assert linked(written, {}) == left


@quick
@given(st.text('ab B1.!?()"`[]\n。,', max_size=60))
def test_sentences_add_up_to_their_text(text):
    assert "".join(sentences(text)) == text


@pytest.mark.django_db
def test_a_name_without_its_upstream_is_a_reference_and_one_that_names_no_tool_is_warned_of():
    add_catalog("git", [tool("status", "read"), tool("log", "read"), tool("commit", "write")])
    put("roles", "reader", allow=["*:read"])
    put("tools", "git/status", description="See [[log]]. Then [[git_commit]]. Not [[logg]] or [[1, 2]].")
    served = preview_surface("reader", draft=True).by_key["git/status"]
    assert served.definition["description"] == "See git_log. Not [[logg]] or [[1, 2]]."
    (warning,) = warnings(draft_snapshot())
    assert "[[logg]] names no tool" in warning and "git/log" in warning
