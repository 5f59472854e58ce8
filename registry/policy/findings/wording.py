"""A finding in words: for the admin, and for the upstream's owner."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from registry.policy.findings.types import Kind
from registry.policy.text.jsontext import Json

LABELS = {
    Kind.N_PLUS_ONE: "N+1",
    Kind.MISSING_FILTER: "Missing filter",
    Kind.UNKNOWN_CALLER: "Unknown caller",
    Kind.SILENT_TRUNCATION: "Silent truncation",
    Kind.CONFUSION: "Confusion",
    Kind.ARGUMENT_ERRORS: "Argument errors",
    Kind.OVERSIZED_RESULT: "Oversized result",
    Kind.UNUSED_TOOLS: "Unused tools",
}

_TRIM = "Keep each row's own fields and those that agents used, and cut the objects in it down to their names."
COMPOSITE_FIX = (
    "Add a composite tool that makes these calls itself, and that agents can narrow. "
    "This saves their round trips, and tokens where they ask for less. It does not save the upstream's work."
)


@dataclass(frozen=True)
class Wording:
    title: str
    cause: str
    fix: str
    """What to do in the gateway."""
    request: str
    """What to ask of the upstream's owner."""


def _listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def tell(kind: Kind, names: Sequence[str], facts: Json) -> Wording:
    tool, other = names[0], names[-1]
    match kind:
        case Kind.N_PLUS_ONE:
            return _n_plus_one(names, facts)
        case Kind.MISSING_FILTER:
            return _page_walk(tool, facts) if facts["how"] == "pages" else _fan_out(tool, facts)
        case Kind.UNKNOWN_CALLER:
            where = f" in {facts['parameter']}" if facts["parameter"] else ""
            return Wording(
                f"{other} is called to learn who asks, before {tool}",
                f"Nothing in {tool} says who the caller is, so the agent looks them up first, and may pick a namesake.",
                f'Add the viewer to the results of {tool}, and a filter that takes "me".',
                f'Let {tool} take "me"{where}, and put the caller\'s id and name in its result.',
            )
        case Kind.SILENT_TRUNCATION:
            return Wording(
                f"{tool} stops at {facts['count']} rows and does not say so",
                f"Different questions got exactly {facts['count']} rows, with no total, cursor or note. "
                "The agent takes such a list for the whole.",
                "Say so in the description.",
                f"Return a total or a next cursor from {tool}, and state the limit in its description.",
            )
        case Kind.CONFUSION:
            return Wording(
                f"{tool} is tried when {other} is meant",
                f"{tool} failed, and the same request then worked with {other}.",
                'Have each name the other, and write a "use when" for both.',
                f"Add a sentence to {tool} that says when to use {other} instead.",
            )
        case Kind.ARGUMENT_ERRORS:
            what = facts["parameter"] or "its arguments"
            return Wording(
                f"{tool} keeps refusing {what}",
                f"The same mistake is made again and again: {facts['error']}",
                f"Describe {what} in the editor, with an example of a right value.",
                f"Add a sentence to {tool} that gives the form of {what}, with an example.",
            )
        case Kind.OVERSIZED_RESULT:
            return Wording(
                f"{tool} returns too much",
                f"One result took about {facts['tokens']:,} tokens, which stay in the context from then on.",
                _TRIM if facts.get("short_fields") else "Cap the result.",
                f"Give {tool} a compact form, or parameters that choose fields and limit rows.",
            )
        case Kind.UNUSED_TOOLS:
            return Wording(
                f"{len(names):,} of the tools of {facts['upstream']} {'is' if len(names) == 1 else 'are'} never called",
                f"They add {facts['tokens']:,} tokens to a list, and none was called in {facts['days']} days.",
                "Hide them, or move them to a scene."
                + (" Those that a role with few sessions also lists are left alone." if facts.get("unjudged") else ""),
                f"Offer a way to switch these off: {_listed(names, 30)}.",
            )


def _n_plus_one(names: Sequence[str], facts: Json) -> Wording:
    listing, detail = names[:2]
    place = f"inside {facts['parameter']}" if facts.get("placed_in") else f"as {facts['parameter']}"
    field = "a value in" if facts.get("form") == "pattern" else f"the {facts['join_field']} of"
    flow = f"{facts['fetched']:,} calls of {detail} each sent, {place}, {field} a row that {listing} had returned."
    for step in facts.get("further", ()):
        source = "those rows" if step["level"] == 1 else "the rows of those answers"
        flow += f" Another {step['fetched']:,} calls, of {step['tool'].partition('/')[2]}, were made for {source}."
    title = f"{' and '.join(names[1:])} {'is' if len(names) == 2 else 'are'} called for each row of "
    title += "its own answer" if list(names[1:]) == [listing] else listing
    title += f": {_end_of(facts['placed_in'])}" if facts.get("placed_in") else ""
    fix = "Expand each row with its details. This saves the agent's round trips, not the upstream's work."
    if not (missing := _listed(facts["missing_fields"])) or facts.get("placed_in"):
        return Wording(title, flow, fix, f"Offer a tool that gives, in one call, what {detail} gives for each row.")
    request = f"Add {missing} to the rows of {listing}, and let it filter on them."
    return Wording(title, f"{flow} The rows lack what the detail has: {missing}.", fix, request)


def _end_of(template: str) -> str:
    template = " ".join(template.split())
    return template if len(template) <= 50 else f"…{template[-49:]}"


def _page_walk(tool: str, facts: Json) -> Wording:
    fields = _listed([*facts["date_fields"], *facts["person_fields"], *facts["state_fields"]])
    return Wording(
        f"Every page of {tool} is read",
        f"An agent read {facts['rows']:,} rows in {facts['pages']:,} pages. It probably lacked a filter.",
        "Add filters, so that the gateway walks the pages and the agent reads only what matches.",
        f"Let {tool} filter on {fields or 'the fields of its rows'}.",
    )


def _fan_out(tool: str, facts: Json) -> Wording:
    parameter = facts["parameter"]
    return Wording(
        f"{tool} is called once for each {parameter}",
        f"The same question was asked for {facts['values']:,} values of {parameter}, which takes only one.",
        f"Add a filter that takes several values of {parameter}.",
        f"Let {parameter} of {tool} take a list{', or be left out' if facts['is_required'] else ''}.",
    )


def markdown_report(worded: Wording, *, sessions: int, wasted_calls: int, wasted_tokens: int) -> str:
    cost = f"Seen in {sessions:,} session{'' if sessions == 1 else 's'}"
    if wasted_calls or wasted_tokens:
        cost += f", where it cost agents {wasted_calls:,} calls and about {wasted_tokens:,} tokens"
    parts = [
        f"# {_plain(worded.title)}",
        _plain(worded.cause),
        f"{cost}.",
        "## What would fix it",
        _plain(worded.request),
    ]
    return "\n\n".join(parts) + "\n"


def _plain(text: str) -> str:
    """Names and errors come from outside, and must not become links, images or markup."""
    return re.sub(r"[\\`*\[\]<>#|~&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", " ".join(text.split()))
