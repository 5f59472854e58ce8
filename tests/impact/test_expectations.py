import json

import pytest

from registry.selectors.releases.draft import draft_snapshot
from tests.support.command import apply, as_json, toolweir
from tests.support.policy import put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db

POLICY = """\
upstreams:
  files: {catalog: files.json}
roles:
  team-a: {allow: ["*"]}
  reader: {allow: ["*:read"]}
rules:
  own-folder:
    tools: [files/read, files/write]
    roles: [team-a]
    require: [{argument: path, within: [/srv/a]}]
  own-mail:
    tools: [files/send]
    after: [files/read]
    require: [{argument: to, is_caller: email}]
    action: confirm
"""
TESTS = """\
tests:
  - {role: team-a, tool: files/read, arguments: {path: /srv/a/x}, expect: ok}
  - {role: team-a, tool: files_read, arguments: {path: /srv/a/../b}, expect: denied, rule: own-folder}
  - {role: team-a, tool: files/write, arguments: {path: /srv/a/x, size: "5"}, expect: invalid_arguments}
  - {role: team-a, tool: files/write, arguments: {path: /srv/a/x, size: 5}, expect: OK}
  - {role: team-a, tool: files/delete, expect: confirm}
  - {role: reader, tool: files/write, expect: hidden}
  - {role: team-a, tool: files/send, arguments: {to: b@example.com}, expect: ok}
  - {role: team-a, tool: files/send, arguments: {to: b@example.com}, after: files/read, expect: confirm}
  - role: team-a
    tool: files/send
    arguments: {to: b@example.com}
    after: [files/read]
    caller: {email: b@example.com}
    expect: ok
"""


@pytest.fixture(autouse=True)
def catalog(folder):
    tools = [
        tool("read", "read", path="string"),
        tool("write", "write", path="string", size="integer"),
        tool("send", "write", to="string"),
        tool("delete", "destructive"),
    ]
    (folder / "files.json").write_text(json.dumps({"tools": tools}))


def run(folder, text, *flags, expect=0):
    (folder / "t.yaml").write_bytes(text.encode())
    return toolweir("test", "t.yaml", *flags, expect=expect)


def test_a_config_file_is_tested_without_being_applied_and_still_applies(folder):
    saved_on_windows = "\ufeff" + (POLICY + TESTS).replace("\n", "\r\n")
    assert "9 tests against t.yaml: 9 passed, 0 failed." in run(folder, saved_on_windows).stdout
    assert not draft_snapshot().entries
    assert "Published release 1." in apply(POLICY + TESTS).stdout


def test_a_file_of_tests_alone_runs_against_another_file_the_draft_or_the_live_release(folder):
    assert "no policy to test" in run(folder, TESTS, expect=2).output
    (folder / "policy.yaml").write_text(POLICY)
    run(folder, TESTS, "--config", "policy.yaml")
    apply(POLICY)
    put("rules", "own-folder", mode="observe")
    failure = "FAILED t.yaml, line 3: team-a calls files_read: expected denied by the rule own-folder, got ok."
    assert failure in run(folder, TESTS, expect=1).stdout
    assert as_json("test", "t.yaml", "--live")["passed"] == 9


@pytest.mark.parametrize(
    ("test", "code", "said"),
    [
        ("{role: reader, tool: files/wirte, expect: hidden}", 1, "Did you mean 'files/write'?"),
        ("{role: raeder, tool: files/write, expect: hidden}", 1, "There is no role 'raeder'"),
        ("{role: team-a, tool: files/read, expect: denied, rule: own-mail}", 1, "The rule own-folder refuses it."),
        ("{role: reader, tool: files/write, expect: maybe}", 2, "line 17: tests.0.expect"),
        ("{role: reader, tool: files/write, args: {}, expect: ok}", 2, "Unknown key 'args'"),
    ],
)
def test_a_mistake_in_a_test_never_passes(folder, test, code, said):
    assert said in run(folder, f"{POLICY}tests:\n  - {test}\n", expect=code).output


def test_a_file_with_no_tests_is_bad_input(folder):
    assert "needs a list of tests" in run(folder, POLICY, expect=2).output


def test_an_empty_arguments_key_is_a_call_with_none(folder):
    test = "  - role: team-a\n    tool: files/delete\n    arguments:\n    expect: confirm\n"
    assert "1 passed" in run(folder, f"{POLICY}tests:\n{test}").stdout
