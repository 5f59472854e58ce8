"""Who is in a team. A membership is written as team:group, such as payments:editor."""

from collections.abc import Collection

from django.contrib.auth.models import User

from registry.models import Membership
from registry.policy.errors import Invalid, did_you_mean
from registry.policy.text.jsontext import storable
from registry.selectors.teams.owners import team_names
from registry.services.access import GROUPS


def possible_memberships() -> list[str]:
    return [f"{team}:{group}" for team in team_names() for group in GROUPS]


def read_memberships(texts: Collection[str], *, held: Collection[str] = ()) -> set[str]:
    """Checked, and spelt as they are stored. One that is `held` may be of a team that has gone since."""
    known = team_names() if texts else []
    found = set()
    for text in texts:
        team, _, group = (part.strip() for part in storable(text, 200).partition(":"))
        if (group := group.lower()) not in GROUPS:
            problem = f"Write {storable(text, 80)!r} as team:group, where the group is one of {', '.join(GROUPS)}."
            raise Invalid(fields={"teams": problem})
        if team not in known and f"{team}:{group}" not in held:
            hint = did_you_mean(team, known) or (f" The teams are {', '.join(known)}." if known else " Add it first.")
            raise Invalid(fields={"teams": f"There is no team {team!r}.{hint}"})
        found.add(f"{team}:{group}")
    return found


def store_memberships(user: User, texts: Collection[str], *, provided: bool = False) -> None:
    """Call under `policy_lock`. What a provider gives replaces only what a provider gave, not what an admin did."""
    held = {str(it): it for it in Membership.objects.filter(user=user)}
    wanted = read_memberships(texts, held=held)
    gone = [it.pk for text, it in held.items() if text not in wanted and (it.provided or not provided)]
    Membership.objects.filter(pk__in=gone).delete()
    Membership.objects.bulk_create(
        Membership(user=user, team=team, group=group, provided=provided)
        for team, _, group in (text.partition(":") for text in wanted - held.keys())
    )
