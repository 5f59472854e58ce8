"""Every example in the manual is found here by itself, and checked against the product.

A block marked `yaml` is a config file, whole or in part. Other YAML says what it is after that word: `yaml compose`.
"""

import json
import re
import shlex
import textwrap
from pathlib import Path

import click
import pytest
import yaml
from django.urls import resolve

from console.cli.main import COMMANDS, main
from registry.policy.config.file import read_config
from registry.policy.config.sections import SECTIONS, upstream_of

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.relative_to(ROOT): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
BLOCK = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)


def found(pattern, texts):
    """Each match, named by its page and line."""
    return [
        pytest.param(match, id=f"{page}:{text.count(chr(10), 0, match.start()) + 1}")
        for page, text in sorted(texts.items())
        for match in re.finditer(pattern, text)
    ]


def blocks(*languages):
    return [
        pytest.param(textwrap.dedent(it.values[0][2]), id=it.id)
        for it in found(BLOCK, PAGES)
        if it.values[0][1] in languages
    ]


def as_whole_file(example):
    """With a stand-in for each upstream that it uses and does not show."""
    written = yaml.safe_load(example)
    absent = {upstream_of(key) for key in written.get("tools") or ()} - {*(written.get("upstreams") or ())}
    stand_ins = "".join(f"  {name}: {{command: [sample]}}\n" for name in absent)
    if "upstreams" in written:
        return example.replace("upstreams:\n", f"upstreams:\n{stand_ins}", 1)
    return f"{example}upstreams:\n{stand_ins}"


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for it in (value.values() if isinstance(value, dict) else value) for leaf in leaves(it)]
    return [value]


@pytest.mark.parametrize("example", blocks("yaml", "yml"))
def test_yaml_is_a_config_file_that_means_what_it_says(example):
    environment = dict.fromkeys(re.findall(r"\$\{(\w+)\}", example), "sample")
    config = read_config(as_whole_file(example).encode(), name="The example", environment=environment)
    for section, entries in yaml.safe_load(example).items():
        for key, body in entries.items() if section in SECTIONS else ():
            stored = config.sections[section][key]
            for field in (field for field, value in (body or {}).items() if isinstance(value, bool)):
                assert not {"true", "false"} & {*leaves(stored.get(field))}, f"{field} of {key} is read as text"


@pytest.mark.parametrize("example", blocks("json"))
def test_json_is_json(example):
    json.loads(example)


def invocations(script):
    """The words after each `toolweir` in a shell script."""
    lexer = shlex.shlex(script.replace("\\\n", " ").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split, commands = True, [[]]
    for word in lexer:
        if word.strip("();<>|&"):
            commands[-1].append(word)
        else:
            commands.append([])
    return [words[words.index("toolweir") + 1 :] for words in commands if "toolweir" in words[:-1]]


def command_named(words):
    """The command that these words start with, and the words that are left."""
    command, context, words = main, click.Context(main), list(words)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        name = words.pop(0)
        command = command.get_command(context, name)
        assert command, f"There is no command {name!r}."
    return command, words


@pytest.mark.parametrize("script", blocks("sh", "bash", "shell"))
def test_a_script_gives_its_commands_what_they_take(script):
    for words in invocations(script):
        command, arguments = command_named(words)
        try:
            command.make_context("toolweir", arguments)
        except click.BadParameter as error:
            if not isinstance(error.param and error.param.type, click.Path | click.File):
                raise  # Only the files that an example names are not here.


_USAGE = rf"(?m)`toolweir ([a-z][^`]*)`|^\| `((?:{'|'.join(COMMANDS)})\b[^`]*)`"
_USAGES = [it for it in found(_USAGE, PAGES) if it.values[0][1] or "cli.md" in it.id]


def flags_in(usage):
    command, words = command_named(usage.replace("COMMAND --help", "--help").split())
    return command, set(re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(words).partition(" -- ")[0])) - {"--help"}


def flags_of(command):
    return {flag for it in command.params for flag in (*it.opts, *it.secondary_opts) if flag.startswith("--")}


def test_a_command_in_the_text_exists_with_its_flags():
    assert len(_USAGES) > len(COMMANDS)
    for usage in _USAGES:
        command, flags = flags_in(usage.values[0][1] or usage.values[0][2])
        assert flags <= flags_of(command), usage.id


def test_a_rest_operation_in_the_text_exists():
    operations = found(r"(?m)(?:^ {4}|^api |`)(GET|POST|PUT|PATCH|DELETE) +'?(?:/api/v1/)?([a-z][\w{}/.-]*/)", PAGES)
    assert operations
    for operation in operations:
        method, path = operation.values[0].groups()
        path = re.sub(r"\{\w+\}|\b[A-Z]+\b", "1", re.sub(r"\{key\}|KEY", "sample/tool", path))
        assert method.lower() in resolve(f"/api/v1/{path}").func.cls.operations, operation.id


def test_a_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    for page, text in PAGES.items():
        for address, heading in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text)):
            target = (ROOT / page).parent / address if address else ROOT / page
            titles = (
                re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                if target.suffix == ".md" and target.exists()
                else []
            )
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (heading and heading not in anchors):
                broken.append(f"{page}: {address}#{heading}")
    assert not broken
