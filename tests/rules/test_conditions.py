import ntpath
import posixpath
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.approvals.gates import Condition
from registry.policy.config.entries import ToolPolicy
from registry.policy.config.sections import InvalidEntry, clean
from registry.policy.impact.predictions import Described
from registry.policy.rules import values
from registry.policy.rules.entry import RulePolicy
from registry.policy.rules.rulebook import Rulebook
from registry.policy.tools.tool import Tool

ANYTHING = Tool("t/any", "t", "any", "t_any", {"inputSchema": {"type": "object"}}, ToolPolicy(effect="read"))
KIM = Described("a", fields={"name": "sample-kim", "email": "kim@example.com"}, accounts={"t": "7"})
seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)


def passes(condition, arguments, caller=KIM):
    rule = RulePolicy.model_validate({"tools": ["*"], "require": [condition]})
    return Rulebook({"r": rule}).covering("a", ANYTHING).judge(arguments, caller).denial is None


@pytest.mark.parametrize(
    ("test", "good", "bad"),
    [
        ({"one_of": ["a", 1]}, ["a", 1, ["a", 1]], ["A", "a ", "1", True, None, ["a", "b"], [], {"a": 1}]),
        ({"not_one_of": ["main"]}, ["dev"], ["main", " MAIN", 1, None, ["dev", "main"]]),
        ({"at_least": 0, "at_most": 10}, [0, 10, 2.5], [-1, 10.5, "5", True, None]),
        (
            {"within": ["/srv/a/"]},
            ["/srv/a", "/srv/a/.env", "/srv//a/./b c", "/srv/a/..b"],
            ["/srv/ab", "a", "/srv", ""],
        ),
        ({"within": ["docs"]}, ["docs/a", "./docs"], ["/docs/a", "docs/../a", 'docs/.."']),
        ({"matches": ["release/*"]}, ["release/1/2"], ["Release/1", "release/../x", "release/%2e%2e", "release/\nx"]),
        (
            {"matches": ["*@example.com"]},
            ["a@example.com", "A+b@Example.com, c@example.com"],
            ["a@evil.test, b@example.com", "a@evil.test@example.com", "a@example.com.evil.test", "root b@example.com"],
        ),
        (
            {"matches": ["https://*.example.com/*"]},
            ["https://a.example.com/b"],
            ["https://evil.test/.example.com/", "https://evil.test?.example.com/", "https://evil.test\\.example.com/"],
        ),
        (
            {"hosts": ["example.com", "*.example.org", "api.test:443", "[::1]"]},
            [
                "HTTPS://Example.com.:8443/a?b=@c",
                "example.com",
                "wss://a.b.example.org",
                "https://api.test",
                "http://[::1]",
            ],
            ["http://a.example.com", "http://example.org", "http://api.test", "file://example.com/a", "//example.com"],
        ),
        ({"is_caller": "email"}, ["Kim@example.com"], ["bo@example.com", "\u212aim@example.com", None]),
        ({"is_caller": True}, ["7", 7], ["sample-kim", 7.5, True]),
    ],
)
def test_a_value_passes_only_when_it_plainly_does(test, good, bad):
    assert [it for it in [*good, *bad] if passes({"argument": "x", **test}, {"x": it})] == good
    assert not passes({"argument": "x", **test}, {})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"to": "ok"}, True),
        ({"to": "ok", "cc": []}, True),
        ({"to": "ok", "cc": None}, True),
        ({"to": None, "cc": None}, False),
        ({"to": "ok", "cc": [None]}, False),
        ({"to": "ok", "cc": None, "CC": "no"}, False),
        ({"to": "ok", "cc": ["ok", "no"]}, False),
        ({"to": "ok", "CC": "no"}, False),
        ({"To": "ok"}, False),
        ({"to": "ok", "more": {"other": 1}}, True),
        ({"more": [{"to": "ok"}, {"to": ["ok"]}]}, True),
        ({"more": [{"to": "ok"}, {}]}, False),
        ({"to": "ok", "more": '{"to": "no"}'}, False),
        ({"more.to": "ok", "more": '{"to": "no"}'}, False),
        ({"more.to": "ok", "more": {"to": "no"}}, False),
    ],
)
def test_every_named_argument_that_is_there_must_pass_and_one_must_be_there(arguments, expected):
    assert passes({"argument": ["to", "cc", "more.to"], "one_of": ["ok"]}, arguments) is expected


@pytest.mark.parametrize(
    ("expression", "arguments", "expected"),
    [
        ('args.n < 10 && caller.role == "a" && tool.effect == "read"', {"n": 2.5}, True),
        ('args.s.lowerAscii().startsWith("a")', {"s": "Ab"}, True),
        ("!has(args.force)", {}, True),
        ("args.n < 10", {"n": 1, "other": 2**70}, True),
        ('args.n < 10 && !("force" in args)', {"n": 1, "force": True}, False),
        ('args.all(name, name != "force")', {"force": True}, False),
        ("!has(args .force)", {"force": True}, False),
        ("args.n < 10", {}, False),
        ("args.n < 10", {"n": "1"}, False),
        ("args.n < 10", {"n": 1, "N": 99}, False),
        ("args.n > 0", {"n": 2**70}, False),
        ("args.n", {"n": 1}, False),
        ("args.who == caller.id", {"who": None}, False),
        ('args.s.endsWith("b")', {"s": "b\0c"}, False),
        ("args.l.all(x, args.l.all(y, x + y >= 0))", {"l": list(range(2000))}, False),
    ],
)
def test_cel_passes_only_what_is_true(expression, arguments, expected):
    assert passes({"cel": expression}, arguments) is expected


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ({"argument": "a"}, "exactly one of"),
        ({"argument": "a", "one_of": [1], "within": ["/a"]}, "write two conditions"),
        ({"argument": "a", "within": ["/srv/*"]}, "no wildcard"),
        ({"argument": "a", "one_of": [1], "tables": ["t"]}, "go with sql"),
        ({"argument": "a", "at_least": 2, "at_most": 1}, "nothing could pass"),
        ({"cel": "args.a +"}, "line 1, column 9"),
        ({"cel": "1 + 1"}, "true or false"),
    ],
)
def test_a_condition_that_could_not_work_is_refused_when_it_is_written(condition, advice):
    with pytest.raises(InvalidEntry) as refusal:
        clean("rules", {"tools": ["*"], "require": [condition]})
    assert advice in refusal.value.problems[0][1]


def glued(*pieces, start=("",)):
    return st.tuples(st.sampled_from(start), st.lists(st.sampled_from(pieces), max_size=7).map("".join)).map("".join)


PATHS = glued(*'/ / .. . a b \\ %2e %2f ~ $HOME " é'.split(), " ", "\0", start=("/srv/a", "/srv/a/", "/srv/", ""))  # noqa: SIM905
URLS = glued(
    *"example.com example.com a. evil.test . / \\ @ : :80 ? # %2e %40 。 ℀".split(),  # noqa: SIM905
    *" \t\n",
    start=("https://", "http://example.com", "https://a.example.com", "http:", ""),
)


@seeded
@given(PATHS)
def test_a_path_that_passes_is_inside_however_a_server_reads_it(path):
    if values.within(["/srv/a"])(path):
        for read in (path, unquote(path), path.strip().strip('"'), posixpath.expanduser(path)):
            for resolved in (posixpath.normpath(read), ntpath.normpath(read).replace("\\", "/")):
                assert f"{resolved}/".startswith("/srv/a/")


@seeded
@given(st.lists(st.text("ab é.-_", min_size=1).filter(lambda name: name.strip() != ".."), max_size=4))
def test_an_ordinary_path_passes_under_its_folder_and_not_under_a_neighbour(names):
    inside = values.within(["/srv/a"])
    assert inside("/".join(["/srv/a", *names])) and not inside("/".join(["/srv/ab", *names]))


@seeded
@given(URLS)
def test_a_url_that_passes_is_at_that_host_for_every_parser(url):
    if values.hosts(["example.com", "*.example.com"])(url):
        url = url if "://" in url else f"https://{url}"
        for host in (urlsplit(url).hostname, httpx2.URL(url).host, urlsplit(url.replace("\\", "/")).hostname):
            assert f".{host.removesuffix('.')}".endswith(".example.com")


@seeded
@given(PATHS | st.integers(0, 9) | st.none() | st.lists(PATHS | st.integers(0, 9), min_size=1, max_size=2))
def test_a_gate_holds_exactly_what_the_opposite_rule_does_not_pass(value):
    pairs = [("outside", "within", ["/srv/a"]), ("above", "at_most", 5), ("one_of", "not_one_of", [3, "/srv/a"])]
    for held, required, operand in pairs:
        holds = Condition.model_validate({"argument": "x", held: operand}).holds({"x": value})
        assert holds is not passes({"argument": "x", required: operand}, {"x": value})


def test_sqlglot_and_cel_are_not_loaded_until_a_rule_needs_them():
    code = "import sys, console.asgi, console.urls; print([*{'sqlglot', 'cel_expr_python'} & {*sys.modules}])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
