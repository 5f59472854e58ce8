"""Accepting and dismissing what the log suggests, many at once."""

from collections import Counter, defaultdict
from collections.abc import Collection

from registry.models import LogSuggestion
from registry.policy.errors import Invalid, NotFound
from registry.policy.quality.case_files import Case
from registry.policy.quality.suggestions import folded
from registry.policy.text.jsontext import Json
from registry.selectors.quality.suggestions import MOST_OFFERED, Offered, open_suggestions, suggestions_for
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.quality.selection import add_cases
from registry.services.releases.draft import change_entries
from registry.services.releases.state import policy_lock, tools_lock

Kind, Status = LogSuggestion.Kind, LogSuggestion.Status


def accept_suggestions(*, actor: Actor, ids: Collection[int]) -> Counter[str]:
    """Examples and descriptions go into the draft, and cases among the selection cases. Says how many of each kind.

    One that is decided already, or that the draft or the cases have by now, is passed over.
    """
    with tools_lock():
        chosen = open_suggestions(LogSuggestion.objects.filter(pk__in=_permitted(actor, ids)))
        edits = defaultdict(list)
        for it in chosen:
            if it.source.kind != Kind.CASE:
                edits[it.source.tool_key].append(it)
        if edits:
            change_entries(actor=actor, section="tools", keys=edits, change=lambda key, body: _with(body, edits[key]))
        if cases := [it.source for it in chosen if it.source.kind == Kind.CASE]:
            add_cases(actor=actor, cases=[Case(it.request, it.tool_key, it.role) for it in cases])
        kinds = Counter(it.source.kind for it in chosen)
        _close(actor, [it.source.pk for it in chosen], Status.ACCEPTED)
    return kinds


def dismiss_suggestions(*, actor: Actor, ids: Collection[int]) -> int:
    """They are not offered again, however often they are seen."""
    with policy_lock():
        chosen = _permitted(actor, ids)
        _close(actor, _behind(actor, chosen), Status.DISMISSED)
        return _close(actor, chosen, Status.DISMISSED)


def _behind(actor: Actor, ids: list[int]) -> list[int]:
    """The same requests where they led to other tools. Each would be offered in place of the one that goes."""
    rows = suggestions_for(actor.reader.teams).filter(status=Status.OPEN, parameter="")
    requests = set(map(folded, rows.filter(pk__in=ids).values_list("request", flat=True)))
    others = rows.exclude(pk__in=ids).values_list("pk", "request", "tool_key") if requests else ()
    return [pk for pk, text, key in others if folded(text) in requests and actor.can_over(Ability.EDIT, "tools", key)]


def _permitted(actor: Actor, ids: Collection[int]) -> list[int]:
    actor.require_somewhere(Ability.EDIT)
    if not 0 < len(ids) <= MOST_OFFERED:
        raise Invalid(fields={"ids": f"Choose from 1 to {MOST_OFFERED:,} suggestions."})
    tools = dict(suggestions_for(actor.reader.teams).filter(pk__in=ids).values_list("pk", "tool_key"))
    if missing := set(ids) - tools.keys():
        raise NotFound("suggestion", min(missing))
    for key in set(tools.values()):
        actor.require_over(Ability.EDIT, "tools", key)
    return list(tools)


def _with(body: Json, accepted: list[Offered]) -> Json:
    examples, parameters = [*body.get("examples", ())], dict(body.get("parameters", {}))
    for it in accepted:
        if name := it.source.parameter:
            parameters[name] = {**parameters.get(name, {}), "description": it.description}
        else:
            examples.append(it.source.request)
    return {"examples": examples, "parameters": parameters}


def _close(actor: Actor, ids: list[int], status: LogSuggestion.Status) -> int:
    """Its digest is enough to keep it from coming back, so no text of a payload stays behind."""
    rows = LogSuggestion.objects.filter(pk__in=ids, status=Status.OPEN)
    tools = sorted(set(rows.values_list("tool_key", flat=True)))
    if count := rows.update(status=status, request="", rule="", value=""):
        record(actor, f"suggestions.{status}", "", count=count, tools=tools)
    return count
