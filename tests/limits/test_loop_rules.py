import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.limits.loops import Handoff, LoopRules, Result, Step, advance, handoff_loops, refusal

ENFORCED = LoopRules.model_validate(dict.fromkeys(LoopRules.model_fields, "enforce"))


def tripped(calls, *, gap=1, polled=None):
    """The rules that these (tool, arguments, result) calls trip. A tool named set_* writes."""
    trail, rules = "", set()
    for index, (name, arguments, text) in enumerate(calls):
        step = Step.of(name, arguments, at=index * gap, is_read=not name.startswith("set_"), polled=polled)
        rules |= {loop.rule for loop in filter(None, [refusal(trail, step, ENFORCED)])}
        trail, loops = advance(trail, step, Result.of(text, arguments, is_error=text.startswith("Error")), ENFORCED)
        rules |= {loop.rule for loop in loops}
    return rules


LOOPS = {
    "repeat": [[("get", {"id": 1}, "a")] * 5, [("get", {}, "a"), ("list", {}, "b")] * 6],
    "error": [[("get", {"id": n}, f"Error: no task {n}") for n in range(4)], [("set_x", {}, "Error: locked")] * 4],
    "runaway": [
        [("search", {"q": f"word{n}"}, f"Nothing found for word{n}") for n in range(12)],
        [("list", {"page": n}, "[]") for n in range(12)],
        [("set_task", {"title": f"t{n}"}, f"made {n * 7}") for n in range(120)],
    ],
}
HONEST = {
    "paging": [("list", {"q": "x", "page": n}, json.dumps([n * 1009, "row"])) for n in range(500)],
    "paging by cursor": [("list", {"cursor": f"c{n}"}, f"rows then next c{n + 1}") for n in range(500)],
    "polling a job": [("get_job", {"id": 1}, '{"status": "running"}')] * 200,
    "polling a status tool": [("deploy_status", {}, "2 of 3 ready")] * 200,
    "polling that changes": [("get", {}, f"{n // 3} percent") for n in range(200)],
    "a bulk edit": [("set_done", {"id": n}, "ok") for n in range(60)],
    "a detail for each row": [("get", {"id": n}, f"task about {n * 1013}x") for n in range(60)],
    "checking after each write": [call for n in range(30) for call in [("set_a", {"n": n}, "ok"), ("me", {}, "ada")]],
    "errors between successes": [("get", {"id": n}, "Error: gone" if n % 2 else f"t{n * 1013}") for n in range(30)],
}


@pytest.mark.parametrize(("rule", "calls"), [(rule, calls) for rule, cases in LOOPS.items() for calls in cases])
def test_a_loop_trips_its_rule(rule, calls):
    assert tripped(calls) == {rule}


@pytest.mark.parametrize("shape", HONEST)
def test_honest_work_trips_nothing(shape):
    assert tripped(HONEST[shape]) == set()


def test_slow_or_declared_polling_trips_nothing():
    assert tripped([("inbox", {}, "[]")] * 50, gap=60) == tripped([("inbox", {}, "[]")] * 50, polled=True) == set()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", "set_c"]), st.integers(0, 3)), max_size=80))
def test_calls_that_each_bring_news_never_trip(calls):
    assert tripped([(name, {"id": n}, "news " + "x" * index) for index, (name, n) in enumerate(calls)]) == set()


def test_two_agents_trip_only_when_they_pass_the_same_work():
    def rules(contents):
        handoffs = [Handoff(*(("a", "b"), ("b", "a"))[index % 2], content) for index, content in enumerate(contents)]
        return [loop.rule for loop in handoff_loops(handoffs, 0, "", ENFORCED)]

    assert rules("xyxyxy") == ["ping_pong"]
    assert rules("xyxyx") == rules("abcdefghij") == []
