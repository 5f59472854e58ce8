"""Lint and selection tests. On a saved catalog or a URL they need no database and no set-up."""

import re
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from console.cli.database import open_database
from console.cli.terminal import counted, json_option, note, say, say_json
from registry.policy.errors import Invalid, did_you_mean

if TYPE_CHECKING:
    from registry.policy.quality.case_files import Case
    from registry.policy.quality.lint.subject import Note
    from registry.policy.text.jsontext import Json

_LARGEST_FILE = 16 * 2**20
_MISSES_SHOWN = 20


@click.command()
@click.argument("source", required=False)
@click.option("--role", help="Only this role's tools, in the draft.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Sent to a URL.")
@click.option("--glossary", multiple=True, metavar="TERM", help="An abbreviation that needs no explaining.")
@click.option("--waive", multiple=True, metavar="RULE[:TOOL]", help="Leave out a rule, or a rule for one tool.")
@json_option
def lint(
    source: str | None, role: str | None, headers: list[str], glossary: list[str], waive: list[str], as_json: bool
) -> None:
    """Check the draft's tools, or those of SOURCE: a saved catalog or an MCP URL. Exits 1 on findings."""
    from registry.policy.quality.lint.catalog import lint_catalog
    from registry.policy.quality.lint.names import Rule
    from registry.policy.quality.lint.policy import lint_policy

    for rule in {waiver.partition(":")[0] for waiver in waive}.difference(get_args(Rule)):
        raise Invalid(f"There is no rule {rule!r}.{did_you_mean(rule, get_args(Rule))}")
    if source and role:
        raise Invalid("--role goes with the draft. Leave out either it or SOURCE.")
    if source:
        notes = lint_catalog(_listed(source, headers), glossary)
    else:
        open_database()
        from registry.selectors.quality.health import confusion_counts
        from registry.selectors.releases.draft import draft_snapshot

        terms = {("glossary", term): "{}" for term in glossary}
        notes = lint_policy(draft_snapshot().replacing(terms), role, confusion_counts())
    notes = [it for it in notes if not (it.waiver or _is_waived(it, waive))]
    if as_json:
        say_json({"findings": [it.shown for it in notes]})
    else:
        say("".join(map(_written, notes)) + f"{counted(len(notes), 'finding')}.")
    click.get_current_context().exit(1 if notes else 0)


def _written(found: "Note") -> str:
    lines = [f"{found.severity}: {found.rule}: {found.message}"]
    lines += [f"{it.score:.2f} {it.one.name} and {it.other.name}. {it.evidence}" for it in found.pairs]
    if any(it.name not in found.message for it in found.subjects):
        lines.append(f"Tools: {', '.join(it.name for it in found.subjects)}")
    return "\n  ".join([*lines, found.fix]) + "\n"


def _is_waived(found: "Note", waivers: list[str]) -> bool:
    return found.rule in waivers or all(f"{found.rule}:{subject.name}" in waivers for subject in found.subjects)


def _read(path: str) -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            return bytes(file.read(_LARGEST_FILE + 1))
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None


def _without_settings() -> None:
    """The rules for outbound addresses read these two. Loading the real settings would make a data folder."""
    from django.conf import settings

    if not settings.configured:
        settings.configure(ALLOWED_UPSTREAMS=[], LISTENS_ON_LOOPBACK=True)


def _listed(source: str, headers: list[str]) -> list[Any]:
    from registry.upstreams.catalog import read_catalog

    if not re.match(r"https?://", source, re.IGNORECASE):
        return read_catalog(_read(source))
    from registry.upstreams.pool import fetch_tools
    from registry.upstreams.protocol import Target, UpstreamError

    if not all(re.match(r"[\w-]+:", header) for header in headers):
        raise Invalid("Write --header as 'Name: value'.")
    _without_settings()
    pairs = tuple((name, value.strip()) for name, _, value in (header.partition(":") for header in headers))
    try:
        return fetch_tools(Target("SOURCE", "url", url=source, headers=pairs, from_operator=True))
    except UpstreamError as error:
        raise Invalid(f"{error} {error.detail}".strip()) from None


@click.command("eval")
@click.argument("cases_file", metavar="CASES.csv")
@click.option("--role", help="Pick among this role's tools in the draft. By default, among all.")
@click.option("--catalog", metavar="FILE", help="Pick among a saved catalog's tools, with no database.")
@click.option("--examples", metavar="FILE.csv", help="Example requests for the ranker, in the form of CASES.")
@click.option("--encoding", default="", metavar="NAME", help="Of the CSV files, such as cp1251. By default, detected.")
@click.option("--judge", "judged_by", type=click.Choice(["ranker", "model"]), default="ranker", show_default=True)
@json_option
def eval_(
    cases_file: str,
    role: str | None,
    catalog: str | None,
    examples: str | None,
    encoding: str,
    judged_by: str,
    as_json: bool,
) -> None:
    """Measure how often the right tool is picked for each request in CASES.csv (columns: request, tool)."""
    from registry.outside.language_model import ModelEndpoint
    from registry.policy.quality.selection import Score, Trial
    from registry.services.quality.judges import judge

    if catalog and role:
        raise Invalid("--role goes with the draft. Leave out either it or --catalog.")
    definitions, names, given = _of_catalog(catalog) if catalog else _of_draft(role)
    cases = _cases(cases_file, names, encoding)
    if role and not (cases := [case for case in cases if case.role.casefold() in ("", role.casefold())]):
        raise Invalid(f"{cases_file} has no case for the role {role}.")
    for example in _cases(examples, names, encoding) if examples else ():
        given[example.tool].append(example.request)
    model = ModelEndpoint.required() if judged_by == "model" else None
    method, picks = judge(definitions, given, [case.request for case in cases], model=model)
    held, judged = {it["name"] for it in definitions}, zip(cases, picks, strict=True)
    score = Score([Trial(case.request, case.tool, picked, is_held=case.tool in held) for case, picked in judged])
    method = method if model else f"the local ranker ({method}), a proxy for a model"
    if as_json:
        misses = [
            {"request": it.request, "tool": it.tool, "picked": it.first, "top5": it.picked, "is_held": it.is_held}
            for it in score.misses
        ]
        say_json({"cases": len(cases), "top1": score.top1, "top5": score.top5, "judge": method, "misses": misses})
        return
    for miss in score.misses[:_MISSES_SHOWN]:
        cause = f"{miss.first or 'Nothing'} in place of {miss.tool}" if miss.is_held else f"{miss.tool} is not served"
        say(f"{cause}: {miss.request[:120]}")
    if len(score.misses) > _MISSES_SHOWN:
        note(f"And {len(score.misses) - _MISSES_SHOWN:,} more. --json lists them all.")
    say(f"{counted(len(cases), 'case')}: top-1 {score.top1:.1%}, top-5 {score.top5:.1%}. Judged by {method}.")


Offer = tuple[list["Json"], dict[str, tuple[str, ...]], defaultdict[str, list[str]]]
"""The definitions to pick among; by served name, what a file may call each tool; and its examples."""


def _of_catalog(path: str) -> Offer:
    from registry.policy.tools.definitions import Unusable, mend

    _without_settings()
    definitions = []
    for entry in _listed(path, []):
        try:
            definitions.append(mend(entry))
        except Unusable as error:
            note(f"A tool of {Path(path).name} is left out. {error}")
    return definitions, {it["name"]: (it["name"],) for it in definitions}, defaultdict(list)


def _of_draft(role: str | None) -> Offer:
    open_database()
    from registry.policy.tools.served import serve
    from registry.policy.tools.surface import surface
    from registry.selectors.quality.selection import names_by_key
    from registry.selectors.releases.draft import draft_snapshot

    draft = draft_snapshot()
    if role:
        draft.require("roles", role)
    shown = {key: tool for key, tool in draft.tools.items() if not tool.policy.hidden}
    held = surface(draft, role).held if role else [serve(tool, shown) for tool in shown.values()]
    examples = defaultdict(list, {it.tool.name: list(it.tool.policy.examples) for it in held})
    return [it.definition for it in held], {names[0]: names for names in names_by_key(draft).values()}, examples


def _cases(path: str, names: dict[str, tuple[str, ...]], encoding: str) -> list["Case"]:
    from registry.policy.quality.case_files import read_cases, resolved

    data = _read(path)
    try:
        return resolved(read_cases(data, encoding), names)
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
