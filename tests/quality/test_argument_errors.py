import pytest

from registry.policy.findings.mistakes import argument_error, is_the_agents_fault
from registry.policy.findings.types import LoggedCall
from registry.policy.quality.suggestions import proposed_description
from registry.policy.text.jsontext import dumps
from registry.policy.tools.tool import resolve_tool
from tests.support.upstreams.fake import tool


def failed(message):
    return LoggedCall(1, "desk/open", False, "error", {"due": "tomorrow", "timeout": 0, "error": 1}, message=message)


@pytest.mark.parametrize(
    "message,parameter",
    [
        ("参数due格式不正确", "due"),
        ("Поле due должно быть датой", "due"),
        ("Das Feld „due“ ist kein Datum", "due"),
        ("「due」は日付ではありません", "due"),
        ("Upstream 'desk' answered with error -32602: due no es una fecha", "due"),
        ("Upstream 'desk' answered with error -32602: Datum ungültig", ""),
        ("MCP error -32602: timeout too small", "timeout"),
        ("timeout must be a positive number", "timeout"),
        ("Параметр timeout должен быть числом", "timeout"),
        ("due is invalid, try again with YYYY-MM-DD", "due"),
        ("HTTP 422: due ei ole päivämäärä", "due"),
    ],
)
def test_an_error_in_an_argument_is_known_by_its_code_or_its_name_in_any_language(message, parameter):
    assert argument_error(failed(message)).facts["parameter"] == parameter


@pytest.mark.parametrize(
    "message",
    [
        "工单不存在",
        "Заявка для 'due' не найдена",
        "MCP error -32602: Tool open not found",
        'Locked: {"due": 1}',
        "overdue: invalid",
    ],
)
def test_other_errors_are_not_put_down_to_an_argument(message):
    assert argument_error(failed(message)) is None


@pytest.mark.parametrize(
    "message",
    [
        *("请求超时", "请求过多", "服务繁忙"),
        *("Сервис недоступен, попробуйте позже", "База данных недоступна", "Слишком много запросов"),
        *("Too many requests", "Connection refused", "timeout after 30s"),
    ],
)
def test_an_outage_is_not_the_agents_fault_in_english_chinese_or_russian(message):
    assert not is_the_agents_fault(failed(message))


def test_what_was_sent_is_cut_out_of_an_error_that_has_no_spaces():
    assert argument_error(failed("due的值tomorrow无效")).facts["error"] == "due的值…无效"


@pytest.mark.parametrize("present,proposed", [("日期", "日期。 例如\uff1a5。"), ("Дата", "Дата. Например: 5.")])
def test_a_value_that_worked_is_proposed_in_the_language_of_the_description(present, proposed):
    made = resolve_tool("desk/open", dumps(tool("open", due={"description": present})), "{}", None)
    assert proposed_description(made, "due", "", "5") == proposed
