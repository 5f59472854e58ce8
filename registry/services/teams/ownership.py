"""Keeps each write to the draft within what its author's teams own. `write_entries` asks here, for every one."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from registry.models import Agent, RoleGrant
from registry.policy.config.sections import upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Forbidden, Invalid
from registry.policy.releases.merge import changed_fields
from registry.policy.releases.parts import Selection
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES
from registry.policy.teams.checks import bound_strangers, shed_rules
from registry.policy.teams.entry import CLAIMED, TEAMS
from registry.policy.teams.owners import Owners, owner_name
from registry.policy.teams.parts import OWN_FIELDS, claiming
from registry.policy.teams.widenings import audience, further_shares
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.releases.review import unpublished_of
from registry.selectors.teams.history import has_calls_of_others
from registry.selectors.teams.owners import agent_roles, owners
from registry.services.access import Ability, Actor

Texts = Mapping[Address, str | None]
_TO_BE_A_TEAMS = {
    RULES: "A team's rule is not locked, and names only that team's upstreams (as in billing/*) or only its roles.",
    COMPOSITES: "A team's composite uses a tool of that team, and none of another team.",
}


def team_to_add_to(actor: Actor, ability: Ability) -> str | None:
    """The owner of something new: the team that they act for, or else their only one."""
    teams = actor.teams_for(ability)
    if actor.team or not teams:
        actor.require(ability, actor.team)
        return actor.team or None
    if len(teams) > 1:
        raise Invalid(fields={"team": f"Say which team this is for: {' or '.join(sorted(teams))}."})
    return min(teams)


def require_upstream_admin(actor: Actor, name: str) -> None:
    """Of one that is there, or that they are about to add."""
    if any(("upstreams", name) in policy.entries for policy in owners().policies):
        actor.require_over(Ability.ADMINISTER, "upstreams", name)
    else:
        team_to_add_to(actor, Ability.ADMINISTER)


def own_part(actor: Actor, ability: Ability, selection: Selection) -> Selection:
    """The selection, kept to the teams that they work for. An entry of anyone else's is refused, not left out."""
    actor.require_in_all(ability, actor.part)
    if actor.part is not None and selection.entries:
        others = selection.entries.intersection(unpublished_of(None)).difference(unpublished_of(actor.part))
        for section, key in sorted(others):
            whose = " or ".join(sorted(actor.part))
            raise Forbidden(f"The change to the {section.removesuffix('s')} {key} is not in the part of team {whose}.")
    return replace(selection, teams=actor.part)


def as_owner(actor: Actor, draft: Snapshot, texts: Texts) -> Texts:
    """`texts`, with what comes and goes listed under its team. Raises Forbidden for a change that is not theirs."""
    changed = {address: text for address, text in texts.items() if draft.entries.get(address) != text}
    for address, text in changed.items():
        if address[0] == TEAMS:
            _require_team_edit(actor, address[1], draft.entries.get(address), text)
    live = live_snapshot()
    if not (draft.texts(TEAMS) or live.texts(TEAMS)):
        return texts
    # A config file says who owns what by itself.
    claims = {} if any(section == TEAMS for section, _ in texts) else _new_owners(actor, live, draft, changed)
    texts = {**texts, **dict(claiming(draft, claims))}
    if actor.can(Ability.ADMINISTER):
        return texts
    after = draft.replacing(texts)
    for address, team in claims.items():
        if team and not actor.can(_to_add(address)) and live.owners.of(*address) != team:
            _require_free(address, team, draft, after)
    if not actor.can(Ability.EDIT):
        _require_own(actor, live, draft, after, changed)
        if any(section not in ("roles", "scenes", RULES, TEAMS) for section, _ in changed):
            require_no_rule_shed(draft, after)
    _require_own_reach(actor, draft, after, changed)
    return texts


def _to_add(address: Address) -> Ability:
    return Ability.ADMINISTER if address[0] == "upstreams" else Ability.EDIT


def _require_team_edit(actor: Actor, name: str, was: str | None, now: str | None) -> None:
    if actor.can(Ability.ADMINISTER):
        return
    if was is None or now is None:
        raise Forbidden("Only an admin of the whole installation may add or delete a team.")
    actor.require(Ability.ADMINISTER, name)
    if beyond := [it for it in changed_fields(json.loads(was), json.loads(now)) if it not in OWN_FIELDS]:
        raise Forbidden(f"Only an admin of the whole installation may change the {' and '.join(beyond)} of a team.")


def _new_owners(actor: Actor, live: Snapshot, draft: Snapshot, changed: Texts) -> dict[Address, str | None]:
    """What was deleted only in the draft comes back to the owner that it has in the live release."""
    found: dict[Address, str | None] = {}
    for address, text in changed.items():
        if address[0] in CLAIMED and text is None:
            found[address] = None
        elif address[0] in CLAIMED and address not in draft.entries and not draft.owners.of(*address):
            is_live = address in live.entries
            team = live.owners.of(*address) if is_live else team_to_add_to(actor, _to_add(address))
            found[address] = team if (TEAMS, team) in draft.entries else None
    return found


def _require_own(actor: Actor, live: Snapshot, draft: Snapshot, after: Snapshot, changed: Texts) -> None:
    """An entry must be theirs as it is live, as it is drafted, and as it would be."""
    now = owners()
    sides = [(live, now), (draft, now.reading(draft)), (after, Owners.in_force(live, after).reading(after))]
    roles = agent_roles() if any(section == "agents" for section, _ in changed) else {}
    for section, key in changed:
        for owner in {it.of(section, key, agent_roles=roles) for side, it in sides if (section, key) in side.entries}:
            if owner is None and actor.teams:
                whose = f"The {section.removesuffix('s')} {key} is or would be the whole installation's"
                raise Forbidden(
                    f"{whose}, so {actor.name} may not change it. {_TO_BE_A_TEAMS.get(section, '')}".strip()
                )
            actor.require(Ability.EDIT, owner)
        if section == RULES and key in after.rules and (others := bound_strangers(after, key, sides[-1][1])):
            raise Forbidden(
                f"The rule {key} would also bind {', '.join(others[:5])}, which is not your team's. "
                "List that under except, or name tools by key, as in billing/*."
            )


def _require_free(address: Address, team: str, draft: Snapshot, after: Snapshot) -> None:
    """Others may still rely on a name that is not in the policy, and would then come under this team."""
    if user := next(_relying_on(address, team, draft, after), None):
        advice = "Pick another name, or ask an admin of the whole installation."
        raise Invalid(fields={"name": f"The name {address[1]} is not free: {user}. {advice}"})


def _relying_on(address: Address, team: str, draft: Snapshot, after: Snapshot) -> Iterator[str]:
    section, name = address
    if section == "upstreams":
        taken = {it.lower() for policy in owners().policies for it in policy.texts(section)}
        if name.lower() in {COMPOSITE, *taken}:
            yield "patterns could not tell it from one that is in use"
        yield from _calling(name, team, draft)
    elif Agent.objects.filter(revoked_at=None, **{section.removesuffix("s"): name}).exists():
        yield "keys are still bound to it"
    if section == "roles":
        yield from _relying_on_role(name, team, draft)
    if section in ("upstreams", "roles") and has_calls_of_others(address, team):
        yield "the log still holds calls that were made under it for someone else"
    for within in (RULES, COMPOSITES):
        for key in draft.texts(within):
            if (owner := draft.owners.of(within, key)) != after.owners.of(within, key):
                yield f"the {within.removesuffix('s')} {key} of {owner_name(owner)} names it"


def _calling(upstream: str, team: str, draft: Snapshot) -> Iterator[str]:
    for key in draft.texts("tools"):
        if key in draft.tools and draft.owners.of_tool(key) != team:
            policy = draft.tools[key].policy
            called = [*(it.tool for it in policy.expand), policy.dry_run.tool if policy.dry_run else None]
            if upstream in map(upstream_of, filter(None, called)):
                yield f"{key} calls a tool of it"


def _relying_on_role(name: str, team: str, draft: Snapshot) -> Iterator[str]:
    if RoleGrant.objects.filter(role=name).exists():
        yield "people still hold it"
    for other, role in draft.roles.items():
        if name in role.includes and draft.owners.of_role(other) != team:
            yield f"the role {other} includes it"
    for other, sharing in draft.teams.items():
        if any(name in share.roles for share in sharing.shares):
            yield f"team {other} shares tools with it"


def require_no_rule_shed(before: Snapshot, after: Snapshot) -> None:
    """Only the installation's bind a team so. Another team's rule has no say in how a tool's owner classes it."""
    known = owners().reading(before)
    binding = [name for name in before.texts(RULES) if known.of(RULES, name) is None]
    if shed := next(shed_rules(before, after, binding), None):
        raise Forbidden(f"{shed} Ask an editor of the whole installation.")


def require_no_share_reopened(actor: Actor, before: Snapshot, after: Snapshot) -> None:
    """Only a team's admin drafts a share, so only they roll back to one."""
    for name in before.teams.keys() & after.teams.keys():
        share = next(further_shares(before.teams[name].shares, after.teams[name].shares), None)
        if share and not actor.can(Ability.ADMINISTER, name):
            shared = f"{', '.join(share.tools)} with {audience(share)}"
            raise Forbidden(f"This rollback would share {shared} again. Ask an admin of team {name} to make it.")


def _require_own_reach(actor: Actor, draft: Snapshot, after: Snapshot, changed: Collection[Address]) -> None:
    """A dry run is not held to the caller's tools, and a signed caller is believed by any server that is told it."""
    for section, key in (it for it in changed if it in after.entries):
        if section == "tools" and (dry_run := (after.body(section, key) or {}).get("dry_run", {})).get("tool"):
            if dry_run != (draft.body(section, key) or {}).get("dry_run"):
                actor.require_over(Ability.ADMINISTER, "tools", dry_run["tool"])
        elif section == "upstreams" and (policy := after.upstreams[key]).signed_caller:
            if (was := draft.upstreams.get(key)) and was.signed_caller and was.address == policy.address:
                continue
            for name, other in after.upstreams.items():
                is_theirs = actor.can(Ability.ADMINISTER, after.owners.of_upstream(name))
                if other.signed_caller and other.home == policy.home and not is_theirs:
                    raise Forbidden(f"That server trusts the signed caller of {name}, which is not your team's.")
