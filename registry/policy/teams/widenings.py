"""How a change to a team or to includes widens access, beyond what roles gain at once."""

from collections.abc import Iterable, Iterator

from registry.policy.config.widening import Edit
from registry.policy.teams.entry import EVERYONE, Share
from registry.policy.teams.owners import owner_name


def of_claims(edit: Edit) -> Iterator[str]:
    """Other people can then change it. What comes or goes together with its claim changes no hands."""
    section, before, after = edit.path[-1], edit.diff.before, edit.diff.after
    for name in sorted({*edit.was} ^ {*edit.now}):
        if (section, name) in before.entries and (section, name) in after.entries:
            was, now = (owner_name(side.owners.of(section, name)) for side in (before, after))
            yield f"The {section.removesuffix('s')} {name} passes from {was} to {now}."


def of_includes(edit: Edit) -> Iterator[str]:
    """A gate that names a role holds those that include it. The same of rules is judged with their coverage."""
    before, after = edit.diff.before, edit.diff.after
    if {*edit.was} <= {*edit.now}:
        return
    for role in (it for it in edit.diff.roles if edit.key in before.includes.of(it.role) and it.role in after.roles):
        for was, now in ((was.tool, now.tool) for was, now in role.kept):
            if was.gate and was.gate.covers(role.role) and now.gate and not now.gate.covers(role.role):
                yield f"{now.name} no longer needs approval for the role {role.role}."


def of_shares(edit: Edit) -> Iterator[str]:
    """Even if no role gains a tool today: the other side can then take it without asking again."""
    for share in further_shares(edit.was, edit.now):
        yield f"Team {edit.key} shares {', '.join(share.tools)} with {audience(share)}."


def further_shares(was: Iterable[Share], now: Iterable[Share]) -> Iterator[Share]:
    had = {it for share in was for it in _offers(share)}
    for share in now:
        if any(it not in had and (it[0], "team", EVERYONE) not in had for it in _offers(share)):
            yield share


def _offers(share: Share) -> list[tuple[str, str, str]]:
    others = [*(("team", name) for name in share.teams), *(("role", name) for name in share.roles)]
    return [(pattern, *other) for pattern in share.tools for other in others]


def audience(share: Share) -> str:
    if EVERYONE in share.teams:
        return "everyone"
    return ", ".join([*(f"team {name}" for name in share.teams), *(f"role {name}" for name in share.roles)])
