"""`toolweir test`: a team's expectations of its policy, for their CI."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from console.cli.config import read_file
from console.cli.database import open_database
from console.cli.terminal import Failure, counted, json_option, note, say, say_json, warn

if TYPE_CHECKING:
    from registry.policy.config.file import Config
    from registry.policy.impact.expectations import Checked
    from registry.policy.releases.diff import Diff

_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--config", "config_file", type=_FILE, help="The config file to test, if FILE holds only tests.")
@click.option("--live", is_flag=True, help="Test the live release.")
@json_option
def test(file: Path, config_file: Path | None, live: bool, as_json: bool) -> None:
    """Run FILE's `tests:` against the policy in FILE, or else the draft. No tool is called. Exits 1 if any fails."""
    from registry.policy.config.file import read_config, read_tests
    from registry.policy.impact.expectations import Expectation, check

    if live and config_file:
        raise Failure("Give either --live or --config.", 2)
    data, config = read_file(file), None
    tests, has_policy = read_tests(data, Expectation, name=str(file), environment=os.environ)
    if config_file:
        config = read_config(read_file(config_file), name=str(config_file), environment=os.environ)
    elif has_policy and not live:
        config = read_config(data, name=str(file), environment=os.environ)

    open_database()
    diff = _policy(config, (config_file or file).parent.resolve())
    snapshot, suspended = (diff.before, diff.suspended_before) if live else (diff.after, diff.suspended_after)
    if not snapshot.entries:
        raise Failure("There is no policy to test. Give --config, or put the tests into the config file.", 2)
    results = [check(snapshot, suspended, expectation, line) for line, expectation in tests]
    failed = [it for it in results if not it.passed]
    if as_json:
        say_json({"passed": len(results) - len(failed), "failed": len(failed), "tests": list(map(_shown, results))})
    else:
        for it in failed:
            say(f"FAILED {file}, line {it.line}: {_failure(it)}")
        against = config.name if config else "the live release" if live else "the draft"
        counts = f"{len(results) - len(failed):,} passed, {len(failed):,} failed"
        say(f"{counted(len(results), 'test')} against {against}: {counts}.")
    click.get_current_context().exit(1 if failed else 0)


def _policy(config: "Config | None", folder: Path) -> "Diff":
    """A file is read exactly as `apply --check` reads it."""
    from registry.selectors.releases.review import review_draft
    from registry.services.access import Actor
    from registry.services.releases.apply import apply_config

    if config is None:
        return review_draft().diff
    result = apply_config(
        actor=Actor.operator(),
        config=config,
        folder=folder,
        environment=os.environ,
        check=True,
        force=True,
        progress=note,
    )
    for upstream in result.upstreams:
        if upstream.error:
            warn(f"{upstream.name} could not be listed, so only its pinned tools are known. {upstream.error}")
    if result.refusal:
        raise Failure(result.refusal)
    return result.review.diff


def _failure(result: "Checked") -> str:
    wanted = result.expectation
    what = f"{wanted.role} calls {wanted.tool}"
    expected = wanted.expect + (f" by the rule {wanted.rule}" if wanted.rule else "")
    found = "it cannot be run" if result.outcome == "error" else f"expected {expected}, got {result.outcome}"
    return f"{f'{wanted.name} ({what})' if wanted.name else what}: {found}. {result.reason}".strip()


def _shown(result: "Checked") -> dict[str, object]:
    asked = result.expectation.model_dump(include={"name", "role", "tool", "expect"})
    found = {"outcome": result.outcome, "rules": result.rules, "reason": result.reason, "passed": result.passed}
    return {"line": result.line, **asked, **found}
