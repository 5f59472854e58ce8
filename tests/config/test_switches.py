import pytest

from registry.policy.config.file import read_config
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid


def read(text):
    head = "upstreams:\n  files:\n    command: [sample]\n"
    return read_config((head + text).encode(), name="sample.yaml", environment={"OFF": "false"}).sections


@pytest.mark.parametrize(
    ("written", "patterns"),
    [("true", ["*"]), ("True", ["*"]), ('"true"', ["*"]), ("yes", ["*"]), ("false", None), ("${OFF}", None)],
)
def test_resources_and_prompts_take_a_switch(written, patterns):
    entry = read(f"    resources: {written}\n    prompts: {written}\n")["upstreams"]["files"]
    assert (entry.get("resources"), entry.get("prompts")) == (patterns, patterns)


def test_a_switch_that_a_release_holds_as_a_word_means_what_was_written():
    stored = '{"command": ["sample"], "resources": ["true"], "prompts": ["false"]}'
    upstream = Snapshot({("upstreams", "files"): stored}).upstreams["files"]
    assert (upstream.resources, upstream.prompts) == (("*",), ())


def test_a_switch_is_not_taken_for_a_pattern():
    with pytest.raises(Invalid, match=r"line 5: roles\.lead\.deny: Give a list"):
        read("roles:\n  lead: {deny: true}\n")


@pytest.mark.parametrize(("written", "value"), [("false", False), ("5", 5), ('"5"', "5"), ("main", "main")])
def test_one_value_in_place_of_a_list_keeps_its_type(written, value):
    tools = read(f"tools:\n  files/move:\n    confirm: {{when: [{{argument: a, not_one_of: {written}}}]}}\n")["tools"]
    assert tools["files/move"]["confirm"]["when"][0]["not_one_of"] == [value]
