import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.config.entries import DERIVED_FIELDS
from registry.policy.config.export import write_config
from registry.policy.config.file import MAX_BYTES, read_config
from registry.policy.config.sections import SECTIONS, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import dumps
from tests.support.processes import ROOT

FILE = """version: 1
upstreams:
  notes:
    command: [notes, --port, 08]
tools:
  notes/find:
    description: |
      Findet Größen.
      Second line.
roles:
  reader:
    allow: ["*:read"]
    budget: {calls: 1000, per: hour}
"""


def read(text, **environment):
    data = text if isinstance(text, bytes) else text.encode()
    return read_config(data, name="policy.yaml", environment=environment).sections


def problem(text):
    with pytest.raises(Invalid) as raised:
        read(text)
    return str(raised.value)


@pytest.mark.parametrize(
    "data",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.encode("utf-16-be"),
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        f"---\n{FILE}...\n\x1a",
        f"```yaml\n{FILE}```\n",
        FILE.replace("version: 1\n", ""),
        FILE.replace("hour", "Hour").replace("1000", '"1000"'),
        FILE.replace('["*:read"]', '"*:read"').replace("[notes, --port, 08]", "notes --port '08'"),
        json.dumps(yaml.safe_load(FILE), indent="\t"),
    ],
    ids=range(11),
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data) == read(FILE)
    assert read(data)["upstreams"]["notes"]["command"] == ["notes", "--port", "08"]


def test_json_escapes_of_emoji_are_read():
    text = json.dumps({"upstreams": {}, "roles": {"a": {"description": "Done 🎉"}}})
    assert read(text)["roles"]["a"]["description"] == "Done 🎉"


@pytest.mark.parametrize(
    "old,new,words",
    [
        ("roles:", "role:", "line 10: role: Unknown key 'role'. Did you mean 'roles'?"),
        ("command", "comand", "line 4: upstreams.notes.comand: Unknown key 'comand'. Did you mean 'command'?"),
        ("calls", "cals", "line 13: roles.reader.budget.cals: Unknown key 'cals'. Did you mean 'calls'?"),
        ("allow", "Allow", "Did you mean 'allow'?"),
        ("allow", "zzz", "The keys here are description, includes, allow"),
        ("notes/find", "ntoes/find", "line 6: tools.ntoes/find: The file has no upstream 'ntoes'. Did you mean"),
        ("notes/find", "find", "upstream/original_name"),
        ("1000", "-1", "line 13: roles.reader.budget.calls"),
        ("1000", "1.5", "line 13: roles.reader.budget.calls"),
        ("1000", "1.000", "line 13: roles.reader.budget.calls: Give a whole number, with no separators."),
        ("1000", "true", "line 13: roles.reader.budget.calls"),
        ("1000", "9" * 5000, "line 13: roles.reader.budget.calls"),
        ("hour", "week", "'minute', 'hour', 'day' or 'month'"),
        ('["*:read"]', "[*:read]", "line 12"),
        ("    allow", "\tallow", "line 12"),
        ("version: 1", "version:\xa01", "line 1: This line has a no-break space"),
        ("version: 1", "// mine\nversion: 1", "line 1: A comment starts with #"),
        ("version: 1", "version: 2", "only version 1"),
        ("roles:", "tools:", "line 10: The key 'tools' is a duplicate of line 5"),
        ("[notes, --port, 08]", "notes | tee log", "No shell runs this"),
        ("    command", "    from_operator: true\n    command", "line 4: upstreams.notes.from_operator"),
        ("Second line.", "${NOT_SET}", "${NOT_SET} is not set"),
        ("Second line.", "\0", "line 9: Remove the control character"),
        ("  reader:", "  - reader:", "no dash"),
        ("08]", "!!python/name:os.system '']", "is not supported"),
    ],
    ids=range(25),
)
def test_a_mistake_is_reported_with_its_line_and_its_fix(old, new, words):
    assert words in problem(FILE.replace(old, new))


def test_all_mistakes_are_reported_at_once_in_the_order_of_their_lines():
    report = problem(FILE.replace("allow", "alow").replace("description", "descr"))
    assert re.findall(r"line (\d+)", report) == ["7", "12"]


def test_a_file_that_is_no_config_says_how_to_start():
    assert all("version: 1" in problem(text) for text in ("", "# nothing", "[1]", "hello"))
    assert "`upstreams` is required" in problem("roles: {}")
    assert "toolweir import" in problem('{"mcpServers": {}}')
    assert "UTF-8" in problem(FILE.encode("latin-1"))


def test_files_past_the_limits_are_refused():
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    assert "250,000 values" in problem(aliases)
    assert "100 levels" in problem("[" * 200 + "]" * 200)
    assert "nest" in problem("[" * 5000 + "]" * 5000)
    assert "8 MiB" in problem(b" " * (MAX_BYTES + 1))


def test_variables_are_read_but_an_upstream_keeps_its_references():
    text = FILE.replace("1000", "'${CALLS}'").replace("08", "'${PORT}'").replace("Second line.", "$${CALLS}")
    sections = read(text, CALLS="7", PORT="1")
    assert sections["roles"]["reader"]["budget"]["calls"] == 7
    assert sections["upstreams"]["notes"]["command"][-1] == "${PORT}"
    assert sections["tools"]["notes/find"]["description"].endswith("${CALLS}\n")


def test_anchors_and_merges_are_followed():
    roles = read("upstreams:\nroles:\n  a: &base {allow: x, max_tools: 3}\n  b: {<<: *base, max_tools: 4}")["roles"]
    assert roles["b"] == {"allow": ["x"], "max_tools": 4}


TRICKY = st.sampled_from(
    ["no", "null", "~", "1e3", "010", ".5", "${A}", "$${A}", "$", "<<", "\n", " ", "#", ": ", "\x85"]
)
TEXTS = st.lists(TRICKY | st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=3), max_size=4).map(
    "".join
)
VALUES = st.recursive(
    TEXTS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(TEXTS, VALUES)
def test_any_text_or_value_survives_an_export(text, value):
    body = clean("tools", {"description": text, "parameters": {"p": {"value": value}}})
    snapshot = Snapshot({("upstreams", "a"): '{"catalog":"a.json"}', ("tools", "a/b"): dumps(body)})
    assert dumps(read(write_config(snapshot))["tools"]["a/b"]) == dumps(body)


def test_the_manual_has_a_valid_example_and_names_every_key():
    manual = (ROOT / "docs/config.md").read_text()
    assert read(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["roles"]
    keys = {*SECTIONS, *(key for model in SECTIONS.values() for key in model.model_fields)} - {*DERIVED_FIELDS}
    assert {key for key in keys if f"`{key}`" not in manual} == set()
