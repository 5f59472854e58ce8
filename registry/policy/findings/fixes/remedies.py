"""What, in a release, could mend a finding."""

from collections.abc import Sequence

from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.types import Kind
from registry.policy.scripts.entry import key_of
from registry.policy.text.jsontext import digest

_MENDING = ("expand", "filters", "pages", "select", "viewer", "narrow", "parameters")
_WORDING = ("name", "description", "use_when", "avoid_when", "confused_with", "caveats", "parameters")
_REMEDIES = {
    Kind.N_PLUS_ONE: (),
    Kind.MISSING_FILTER: ("filters", "pages", "narrow"),
    Kind.UNKNOWN_CALLER: _MENDING,
    Kind.OVERSIZED_RESULT: ("select", "filters", "narrow", "max_result_tokens", "parameters"),
}


def composites_over(snapshot: Snapshot, keys: Sequence[str]) -> list[str]:
    """The keys of the composites that use all of these tools."""
    return [key_of(name) for name, composite in snapshot.composites.items() if set(keys) <= set(composite.uses)]


def fix_mark(snapshot: Snapshot, kind: Kind, keys: Sequence[str], composites: Sequence[str] = ()) -> str:
    """Changes with anything that may mend the finding: a fitting edit, a composite, or the upstream's definition."""
    fields = ("hidden", *_REMEDIES.get(kind, _WORDING))
    bodies = [snapshot.body("tools", key) or {} for key in keys]
    pins = [snapshot.entries.get((DEFINITIONS, key)) for key in keys]
    joins = [it for it in bodies[0].get("expand", ()) if it["tool"] in keys] if kind == Kind.N_PLUS_ONE else []
    return digest([pins, [[body.get(name) for name in fields] for body in bodies], joins, list(composites)])
