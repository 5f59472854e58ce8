"""What a deleted name leaves behind. The log knows upstreams and roles by name, so whoever takes one reads its past."""

from django.db.models import Max

from registry.models import Call, Contribution, Membership, Session
from registry.policy.config.snapshot import Address
from registry.selectors.releases.draft import release_snapshot
from registry.selectors.teams.owners import owners


def has_others_calls(address: Address, team: str) -> bool:
    section, name = address
    if section == "upstreams":
        own_roles = owners().names("roles", [team])
        is_logged = Call.objects.filter(upstream=name).exclude(role__in=own_roles).exists()
    elif section == "roles":
        members = Membership.objects.filter(team=team).values("user__username")
        sessions = Session.objects.filter(role=name)
        is_logged = sessions.exclude(source=Session.Source.CONSOLE, person__in=members).exists()
    else:
        return False
    return is_logged and _last_owner(address) != team


def _last_owner(address: Address) -> str | None:
    """Until the release that deleted it."""
    deleted_in = Contribution.objects.filter(section=address[0], key=address[1]).aggregate(it=Max("release"))["it"]
    return release_snapshot(deleted_in - 1).owners.of(*address) if deleted_in and deleted_in > 1 else None
