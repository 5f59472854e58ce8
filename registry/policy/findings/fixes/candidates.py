"""The fixes that might replace a flow of calls with one, the plainest first. None is shown until a replay proves it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.fixes.proposals import Edits, Join, expanding, workable
from registry.policy.findings.fixes.script import CannotWrite, Script
from registry.policy.findings.flows.arguments import as_text, is_sql_read, pages_by
from registry.policy.findings.flows.detector import detail_names, step_facts
from registry.policy.findings.flows.learning import Step
from registry.policy.findings.flows.proof import Flow
from registry.policy.findings.sizes import short_fields
from registry.policy.findings.types import LoggedCall
from registry.policy.findings.values import field_name, joined
from registry.policy.findings.values import step as path_step
from registry.policy.results.fixed_tools import fixes_of
from registry.policy.results.forms.lines import record
from registry.policy.results.forms.reading import as_data, text_in
from registry.policy.scripts.entry import key_of
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.tools.naming import nouns_of, turns_the_page

_MOST_NAMED_FIELDS = 24
_PLAIN_PATH = re.compile(r"[\w.]{1,80}")


@dataclass(frozen=True)
class Candidate:
    edits: Edits
    key: str
    """The tool to call once the edits are live."""
    arguments: Json


def expansions(flow: Flow, facts: Json, draft: Snapshot) -> Iterator[Candidate]:
    """First with the fields that the rows lack; then with each whole detail too, for an agent that asks for it."""
    listed = flow.pages[0]
    if "rows_at" not in facts or listed.key not in draft.tools or not all(_can_expand(it, listed) for it in flow.steps):
        return
    names = detail_names(flow)
    for is_whole in (False, True):
        joins = [
            Join(step.first.key, _join(step), step_facts(step)["detail_fields"], names[step] if is_whole else None)
            for step in flow.steps
        ]
        edits = {listed.key: expanding(draft.tools[listed.key], joins, facts)}
        if after := workable(draft, edits):
            fixes = fixes_of(after.tools[listed.key], after.tools)
            wanted = {"all_pages": len(flow.pages) > 1, "where": _chosen_by(flow.steps)}
            wanted["fields"] = ["*", *fixes.on_request] if fixes.on_request else []
            narrowing = {name: wanted[role] for role, name in fixes.narrowing if wanted.get(role)}
            if (short := _short_row(flow)) and (name := dict(fixes.narrowing).get("fields")):
                fields = {name: list(dict.fromkeys([*short, *fixes.added_fields]))}
                yield Candidate(edits, listed.key, from_the_start(listed) | narrowing | fields)
            yield Candidate(edits, listed.key, from_the_start(listed) | narrowing)


def _short_row(flow: Flow) -> list[str]:
    """The list's rows with the objects in them cut down to their names, and with all that the agent used of them.

    Empty if that saves little.
    """
    short = [it.replace("[]", "") for it in short_fields([row.data for row in flow.listing.rows])]
    holes = (hole for step in flow.all_steps for template in step.templates for hole in template.holes)
    used = [hole.name for hole in holes if hole.field.level == 0]
    return list(dict.fromkeys([*short, *used])) if short and all(map(_PLAIN_PATH.fullmatch, short)) else []


def from_the_start(call: LoggedCall) -> Json:
    return {
        name: it
        for name, it in call.arguments.items()
        if call.page or not (turns_the_page(name) and pages_by(name, it))
    }


def _can_expand(step: Step, listed: LoggedCall) -> bool:
    """Expanding changes a list for every caller, so it suits only a tool that always lists the same kind of row."""
    is_general = not nouns_of(listed.name) or any(is_sql_read(it) or "/" in it[:9] for it in listed.asked.values())
    is_plain = all(it.is_whole and len(it.path) == 1 and not it.holes[0].cut for it in step.templates)
    if is_general or not is_plain or step.inner or not step.is_exact or step.first.key == listed.key:
        return False
    joining, required = _join(step), step.first.schema.get("required", ())
    return all(
        (not call.is_ok or (call.data is not None and text_in(call.data) is None))
        and all(
            name in joining or (name in required and listed.arguments.get(name) == it)
            for name, it in call.arguments.items()
        )
        for call, _ in step.calls
    )


def _join(step: Step) -> dict[str, str]:
    return {it.parameter: joined(*map(path_step, it.holes[0].field.path)) for it in step.templates}


def _chosen_by(steps: Sequence[Step]) -> Json:
    """A `where` that keeps each row whose detail was fetched and leaves out most of the others, if there is one."""
    fetched = {id(row): row.data for step in steps for _, row in step.calls}
    skipped = [row.data for row in steps[0].listing.rows if id(row) not in fetched]
    best: tuple[float, Json] = (len(skipped) / 2, {})
    for name in next(iter(fetched.values())):
        for mark in (as_text, _ending):
            shared = {mark(row.get(name)) for row in fetched.values()}
            if len(shared) == 1 and re.fullmatch(r"(\*\.)?[\w .-]{1,40}", value := shared.pop()) and value != "null":
                left_out = sum(mark(row.get(name)).casefold() != value.casefold() for row in skipped)
                best = max(best, (left_out, {name: value}), key=lambda it: it[0])
    return best[1]


def _ending(value: object) -> str:
    return f"*{found[0]}" if isinstance(value, str) and (found := re.search(r"\.[A-Za-z]\w{0,7}$", value)) else ""


def composite(flow: Flow, draft: Snapshot, taken: Collection[str]) -> Candidate:
    """Raises CannotWrite. The list tool's description is made to point to the new tool."""
    short, details = _short_row(flow), detail_names(flow)
    script, listed = Script(flow, [*short, *(details[it] for it in flow.steps)] if short else []), flow.pages[0]
    code = script.write()
    if "[redacted]" in code + dumps(script.arguments):
        raise CannotWrite("Part of these calls is redacted in the log, so they cannot be made again from it.")
    uses = list(dict.fromkeys([listed.key, *(step.first.key for step in flow.all_steps)]))
    names = {key: draft.tools[key].name if key in draft.tools else key for key in uses}
    base = _name(flow)
    name = next(it for it in (base, *(f"{base}_{n}" for n in range(2, len(taken) + 3))) if it not in taken)
    body = {"description": _description(flow, names), "parameters": script.parameters, "uses": uses, "script": code}
    where = {"where": chosen} if (chosen := _chosen_by(flow.steps)) else {}
    edits: Edits = {key_of(name): body, listed.key: {"caveats": [_pointer(flow.all_steps[-1], key_of(name))]}}
    return Candidate(edits, key_of(name), script.arguments | where)


def _table_in(text: str) -> str:
    found = re.search(r"(?i)\bfrom\s+[\"`]?(?:\w+\.)?(\w+)", text) if is_sql_read(text) else None
    return found[1].lower() if found else ""


def _subject(step: Step) -> str:
    """A word for what the calls fetch, where their tool fetches anything: a table, or a file's or folder's name."""
    template = step.anchored
    text = "".join(part if isinstance(part, str) else "?" for part in template.parts)
    if template.is_sql:
        return _table_in(text) or (
            "count" if "count(" in text.lower() else "".join(re.findall(r"[a-z]+", text.lower())[:1])
        )
    after = re.findall(r"/([A-Za-z]{3,})", text.rpartition("?")[2])
    return "".join(
        after[-1:] or re.findall(r"([A-Za-z]{3,})/", text)[-1:] * (step.first.key == step.calls[0][1].told_by.key)
    )


def _name(flow: Flow) -> str:
    step, listed = flow.all_steps[-1], flow.pages[0]
    doing = [_subject(step)] if step.anchored.is_sql else [step.first.name, _subject(step)]
    own = "_".join(filter(None, doing)).removeprefix(f"{listed.upstream}_")
    each = "".join(map(_table_in, listed.asked.values()))
    return f"{field_name(f'{listed.upstream}_{own}')}_for_each{f'_of_{each[:12]}' if each else ''}"[:60]


def _pointer(step: Step, key: str) -> str:
    subject = _subject(step) if step.anchored.is_sql else ""
    doing = f"get the {subject} of" if subject else f"call [[{step.first.key}]] for"
    return f"To {doing} each row of a list, call [[{key}]] once instead, if it covers your question."


def _description(flow: Flow, names: dict[str, str]) -> str:
    listed, fields = flow.pages[0], detail_names(flow)
    asked = [
        it for it in listed.asked.values() if is_sql_read(it) or any(listed.key == s.first.key for s in flow.steps)
    ]
    is_fixed = len(asked) == 1 and not flow.steps[0].anchored.before(1).startswith(asked[0].rstrip("/"))
    source = f"{names[listed.key]} gives for {storable(asked[0], 200)}" if is_fixed else f"{names[listed.key]} lists"
    parts = [
        f"Gives the rows that {source}, each with its details, in one call. Use it in place of a call for each row."
    ]
    parts.append(f"Rows have {_named(_field_names(row.data for row in flow.listing.rows[:20]))}.")
    for step in flow.steps:
        parts.append(_told(step, fields[step], names))
        parts += [_told(inner, f"{fields[step]}.{fields[inner]}", names) for inner in step.inner]
    if _short_row(flow):
        parts.append('Objects in a row are cut down to their names, unless fields asks for them or is ["*"].')
    return " ".join([*parts, _advice(flow, fields)])


def _advice(flow: Flow, names: dict[Step, str]) -> str:
    """A model copies an example far more readily than it follows a hint."""
    step = flow.steps[0]
    inner = [it for it in _detail_fields(step) if _PLAIN_PATH.fullmatch(it)]
    inner.sort(key=lambda it: it.lower() not in ("title", "name", "filename"))
    own = [step.anchor.name] if _PLAIN_PATH.fullmatch(step.anchor.name) else []
    example = dumps({"fields": [*own, ".".join([names[step], *inner[:1]])]})
    return (
        f"The whole answer is long, so always ask for only what your question needs, as in {example}. "
        "To find the rows that mention something, add contains."
    )


def _told(step: Step, field: str, names: dict[str, str]) -> str:
    template = step.anchored
    how = f" for {storable(str(template), 200)}" if template.is_sql else ""
    known = _named(_detail_fields(step))
    return f"{field} is what {names[step.first.key]} gives{how}{f', with {known}' if known else ''}."


def _detail_fields(step: Step) -> list[str]:
    details = [as_data(call.value) for call, _ in step.calls[:10] if call.is_ok]
    records = [row.data for row in step.inner[0].listing.rows[:20]] if step.inner else []
    records = records or [it for detail in details for it in (detail[:5] if isinstance(detail, list) else [detail])]
    records = [record(it) if isinstance(it, str) else it for it in records]
    return _field_names(it for it in records if isinstance(it, dict))


def _field_names(records: Iterator[Json]) -> list[str]:
    """Only what looks like a field's name: text from an answer must not become part of a definition."""
    names = (name for it in records for name in it if re.fullmatch(r"[\w.()-]{1,30}( \w{1,12})?", name))
    return list(dict.fromkeys(names))


def _named(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED_FIELDS]) + (" and more" if len(names) > _MOST_NAMED_FIELDS else "")
