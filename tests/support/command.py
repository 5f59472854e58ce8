"""The `toolweir` command in the test's own process and database, which is many times quicker than starting one."""

import json
import os
from pathlib import Path
from unittest import mock

import yaml
from click.testing import CliRunner

from console.cli.main import main


def toolweir(*arguments, expect=0, input=None, env=None):
    """The result, with `stdout` and `stderr`, of a command that exits with `expect`."""
    # Setting Django up again would point its logging at this run's streams.
    with mock.patch("django.setup"), mock.patch.dict(os.environ):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, env=env, catch_exceptions=False)
    assert result.exit_code == expect, f"Exit code {result.exit_code}:\n{result.output}"
    return result


def as_json(*arguments, **options):
    return json.loads(toolweir(*arguments, "--json", **options).stdout)


def apply(config, *flags, **options):
    """Apply YAML text or a dict, saved as toolweir.yaml in the current folder."""
    text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
    Path("toolweir.yaml").write_text(text, encoding="utf-8")
    return toolweir("apply", "toolweir.yaml", *flags, **options)


def served_names(role, *flags):
    return [tool["name"] for tool in as_json("preview", "--role", role, *flags)["tools"]]
