"""A team's part of the changes between two snapshots, and how its list of what it owns follows them."""

from collections.abc import Collection, Iterator, Mapping

from registry.policy.config.sections import clean
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.merge import changed_fields
from registry.policy.teams.entry import CLAIMED, TEAMS
from registry.policy.teams.owners import Owners
from registry.policy.text.jsontext import Json, dumps

OWN_FIELDS = ("description", "shares")
"""What a team decides of its own entry. What it owns, and its budget, are the installation's to decide."""
_Part = dict[Address, tuple[str, ...] | None]


def changes_of(
    teams: Collection[str], one: Snapshot, other: Snapshot, owners: Owners, agent_roles: Mapping[str, str]
) -> _Part:
    """The entries that are these teams' on each side that has them. One that changes hands is nobody's part."""
    sides = [(side, owners.reading(side)) for side in (one, other)]
    part: _Part = {}
    for address in changed_addresses(one, other):
        if address[0] == TEAMS:
            edited = changed_fields(one.body(*address) or {}, other.body(*address) or {})
            fields = tuple(it for it in OWN_FIELDS if it in edited)
            if fields and address[1] in teams and all(address in side.entries for side in (one, other)):
                part[address] = fields
        elif all(it.of(*address, agent_roles=agent_roles) in teams for side, it in sides if address in side.entries):
            part[address] = None
    return part


def with_claims(base: Snapshot, source: Snapshot, part: Mapping[Address, tuple[str, ...] | None]) -> _Part:
    """An upstream, role or scene comes and goes with its place in its team's list, or it would be nobody's.

    Such a place is named among the fields of the team's entry, as in "roles.refund-bot".
    """
    whole = dict(part)
    for section, key in (it for it in part if it[0] in CLAIMED and (it in base.entries) != (it in source.entries)):
        was, now = (side.owners.of(section, key) for side in (base, source))
        for team in filter(None, (was, now)) if was != now else ():
            if (fields := whole.get((TEAMS, team), ())) is not None and section not in fields:
                whole[TEAMS, team] = (*fields, f"{section}.{key}")
    return whole


def with_places(team: Json, source: Json, fields: Collection[str]) -> Json:
    """`team`, with each of the places among `fields` as it is in `source`."""
    for section, _, key in (field.partition(".") for field in fields if "." in field):
        team = _listing(team, section, key, key in source.get(section, ()))
    return team


def _listing(team: Json, section: str, key: str, is_listed: bool) -> Json:
    return team | {section: [*(it for it in team.get(section, ()) if it != key), *[key] * is_listed]}


def claiming(draft: Snapshot, owners: Mapping[Address, str | None]) -> Iterator[tuple[Address, str]]:
    """The teams' entries, once each of these upstreams, roles and scenes has that owner."""
    bodies: dict[str, Json] = {}
    for (section, key), owner in owners.items():
        was = draft.owners.of(section, key)
        for team in filter(None, (was, owner)) if was != owner else ():
            bodies[team] = _listing(bodies.get(team) or draft.require(TEAMS, team), section, key, team == owner)
    return (((TEAMS, team), dumps(clean(TEAMS, body))) for team, body in bodies.items())
