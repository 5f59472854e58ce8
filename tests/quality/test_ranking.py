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
    Document("t7", "Crée une dépense."),
    Document("t8", "إِرْسَال الفاتورة إلى العميل"),
    Document("t9", "พยากรณ์อากาศวันพรุ่งนี้"),
    Document("t10", "ग्राहक की किताबें खोजें"),
    Document("ПолучитьОтчёт", "Sample."),
    Document("t12", "查询降雨概率"),
    Document("t13", "カレンダーに予定を追加する"),
    Document("t14", "주문을 취소합니다"),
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
        ("depense", 6),
        ("ارسال فاتورة", 7),
        ("อากาศเป็นอย่างไร", 8),
        ("किताब", 9),
        ("отчеты", 10),
        ("下雨吗", 11),
        ("ｶﾚﾝﾀﾞｰ", 12),
        ("주문 취소", 13),
        ("\uff30\uff32\uff53", 0),
    ],
)
def test_names_compounds_typos_examples_and_other_languages_are_found(asked, best):
    assert Ranker(DOCUMENTS).rank(asked, 1) == [best]


def test_a_request_that_shares_nothing_finds_nothing():
    assert Ranker(DOCUMENTS).rank("zebra", 5) == Ranker([]).rank("anything", 5) == []


def test_meaning_outweighs_words_but_not_an_exact_name():
    similarity = [0, 1, 0, 0, 0, 0]
    assert Ranker(DOCUMENTS[:6]).rank("pull smog figures", 2, similarity) == [1, 0]
    assert Ranker(DOCUMENTS[:6]).rank("T5", 1, similarity) == [4]


@quick
@given(st.lists(st.text(), max_size=6), st.text())
def test_any_text_ranks_each_document_at_most_once(texts, request_):
    ranked = Ranker([Document(f"t{index}", text) for index, text in enumerate(texts)]).rank(request_, 4)
    assert len(ranked) == len(set(ranked)) <= 4
    assert bool(ranked) or not set(words_of(request_)) & {word for text in texts for word in words_of(text)}
