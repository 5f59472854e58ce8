"""Teams and their people."""

from dataclasses import asdict

from pydantic import Field
from rest_framework import serializers

from console.api.framework.entries import section_routes
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from registry.policy.config.fields import Entry
from registry.policy.config.snapshot import Snapshot
from registry.policy.teams.entry import TEAMS
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.teams import derived_entries, members_of, tool_counts
from registry.services.access import GROUPS, Ability, Actor, Scope
from registry.services.identity.accounts import set_member


class _TeamFigures(Shape):
    tool_count = serializers.IntegerField()
    rules = strings(help_text="Those that are its own, through its upstreams or roles.")
    composites = strings()


class MemberSerializer(Shape):
    username = serializers.CharField()
    active = serializers.BooleanField()
    groups = strings()
    provided = serializers.BooleanField(help_text="Some of these come from the provider's groups.")


class MemberEdit(Entry):
    groups: list[str] = Field(min_length=1, description=f"Of {', '.join(GROUPS)}.")


def _measure(draft: Snapshot, name: str, unfit: frozenset[str]) -> Json:
    return {"tool_count": tool_counts(draft)[name], **derived_entries(draft, name)}


@listing(MemberSerializer, key="username", scope=Scope.TEAMS)
def list_members(name: str) -> list[Json]:
    """The team's people. They are live state: no release carries them."""
    draft_snapshot().require(TEAMS, name)
    return [asdict(member) for member in members_of(name)]


@operation(Ability.ADMINISTER, takes=MemberEdit, returns=MemberSerializer, scope=Scope.TEAMS)
def put_member(actor: Actor, name: str, username: str, body: MemberEdit) -> Json:
    """Set a person's groups within the team. It applies at once."""
    person = set_member(actor=actor, team=name, username=username, groups=body.groups)
    return next(asdict(member) for member in members_of(name) if member.username == person.username)


@operation(Ability.ADMINISTER, scope=Scope.TEAMS)
def remove_member(actor: Actor, name: str, username: str) -> None:
    """Take a person out of the team."""
    set_member(actor=actor, team=name, username=username, groups=())


urlpatterns = [
    *section_routes(TEAMS, _TeamFigures, _measure, scope=Scope.TEAMS, ability=Ability.ADMINISTER),
    route("teams/<str:name>/members/", get=list_members),
    route("teams/<str:name>/members/<str:username>/", put=put_member, delete=remove_member),
]
