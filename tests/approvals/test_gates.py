import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.approvals.gates import Condition, Gate
from registry.policy.config.sections import clean
from registry.policy.errors import Invalid


@pytest.mark.parametrize(
    ("test", "passes", "held"),
    [
        ({"above": 1000}, [1000, -5, 999.5, [1, 2]], [1000.01, 10**30, "5", None, True, {}, [], [1, 2000]]),
        ({"below": 0}, [0, 3], [-1, "3"]),
        ({"one_of": ["main", 7]}, ["dev", 8], ["main", " MAIN", 7.0, None, {"a": 1}]),
        ({"not_one_of": ["test", 1]}, ["test", 1], ["TEST", "prod", True, "1"]),
        (
            {"outside": "/srv/docs/"},
            ["/srv/docs", "/srv/docs/a/./b..c", ["/srv/docs/a"]],
            ["/srv/docs2", "/srv/docs/../x", "docs/a", "/srv/docs/%2e%2e/x", "/srv/docs/..\\x", "~/a", "", 5],
        ),
    ],
)
def test_a_condition_holds_when_met_or_in_doubt(test, passes, held):
    condition = Condition(argument="x", **test)
    assert [value for value in passes + held if condition.holds({"x": value})] == held
    assert condition.holds({})


def test_a_dotted_name_reaches_into_lists_and_cannot_be_shadowed():
    condition = Condition(argument="lines.amount", above=10)
    assert not condition.holds({"lines": [{"amount": 1}, {"amount": 2}]})
    assert not condition.holds({"lines.amount": 1})
    assert condition.holds({"lines": [{"amount": 1}, {}]})
    assert condition.holds({"lines": [{"amount": 1, "Amount": 50}]})
    assert condition.holds({"lines.amount": 1, "lines": {"amount": 50}})


@pytest.mark.parametrize(
    ("confirm", "says"),
    [
        ({"when": [{"argument": "x"}]}, "exactly one of"),
        ({"when": [{"argument": "x", "abov": 1}]}, "Did you mean 'above'"),
        ({"when": [{"argument": "x", "above": "many"}]}, "confirm.when.0.above: Give a number"),
        ({"approvals": 3}, "less than or equal to 2"),
        ("amount > 5", "true or false"),
    ],
)
def test_a_bad_gate_is_explained(confirm, says):
    with pytest.raises(Invalid, match=says):
        clean("tools", {"confirm": confirm})


gates = st.builds(
    Gate,
    roles=st.lists(st.sampled_from("ab"), max_size=2),
    when=st.lists(st.builds(Condition, argument=st.sampled_from("xy"), above=st.integers(0, 2)), max_size=2),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(gates, gates, st.sampled_from("abc"), st.dictionaries(st.sampled_from("xy"), st.integers(0, 3)))
def test_a_gate_called_as_strict_holds_all_that_the_other_held(new, old, role, arguments):
    def holds(gate):
        return gate.covers(role) and gate.reason_to_hold(arguments) is not None

    assert not (new.is_as_strict_as(old) and holds(old) and not holds(new))
