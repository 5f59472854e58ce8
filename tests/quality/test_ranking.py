import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.quality.ranking import Document, Ranker
from registry.policy.text.words import words_of
from tests.support.strategies import quick

DOCUMENTS = [
    Document("listOpenPRs", "Lists pull requests."),
    Document("airqualityforecast", "Two days ahead."),
    Document("bf-save-draft", "保存变更单草稿"),
    Document("bf-submit", "提交变更单以供审批"),
    Document("t5", "Удаляет задачу навсегда."),
    Document("t6", "Removes a row.", examples=("get rid of the duplicate ticket",)),
]


@pytest.mark.parametrize(
    ("asked", "best"),
    [
        ("listing of PRs", 0),
        ("air quality", 1),
        ("forcast", 1),
        ("请保存草稿", 2),
        ("提交审批", 3),
        ("удалить задачи", 4),
        ("duplicates", 5),
    ],
)
def test_names_compounds_typos_examples_and_other_languages_are_found(asked, best):
    assert Ranker(DOCUMENTS).rank(asked, 1) == [best]


def test_a_request_that_shares_nothing_finds_nothing():
    assert Ranker(DOCUMENTS).rank("zebra", 5) == Ranker([]).rank("anything", 5) == []


def test_meaning_outweighs_words_but_not_an_exact_name():
    def similarity(request):
        return [0, 1, 0, 0, 0, 0]

    assert Ranker(DOCUMENTS).rank("pull smog figures", 2, similarity) == [1, 0]
    assert Ranker(DOCUMENTS).rank("T5", 1, similarity) == [4]


@quick
@given(st.lists(st.text(), max_size=6), st.text())
def test_any_text_ranks_each_document_at_most_once(texts, request_):
    ranked = Ranker([Document(f"t{index}", text) for index, text in enumerate(texts)]).rank(request_, 4)
    assert len(ranked) == len(set(ranked)) <= 4
    assert bool(ranked) or not set(words_of(request_)) & {word for text in texts for word in words_of(text)}
