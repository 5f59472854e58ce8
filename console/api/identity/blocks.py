from django.db.models import QuerySet
from pydantic import Field

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape
from registry.models import Block
from registry.policy.config.fields import Entry
from registry.policy.errors import NotFound
from registry.selectors.identity.agents import blocks
from registry.services.access import Ability, Actor, Scope
from registry.services.identity.agents import block, unblock


class BlockSerializer(ModelShape):
    class Meta:
        model = Block
        fields = ["id", "kind", "target", "reason", "created_by", "created_at"]


class NewBlock(Entry):
    kind: Block.Kind
    target: str = Field(description="A tool's key, or the name of an agent or upstream.")
    reason: str = Field("", max_length=500)


def _find(actor: Actor, pk: int) -> Block:
    found = blocks(actor.teams_for(Ability.VIEW)).filter(pk=pk).first()
    if found is None:
        raise NotFound("block", pk)
    return found


@listing(BlockSerializer, scope=Scope.TEAMS)
def list_blocks(actor: Actor) -> QuerySet[Block]:
    """The blocks in force."""
    return blocks(actor.teams_for(Ability.VIEW))


@operation(Ability.ADMINISTER, takes=NewBlock, returns=BlockSerializer, status=201, scope=Scope.TEAMS)
def create_block(actor: Actor, body: NewBlock) -> Block:
    """Refuse calls at once, with no release."""
    return block(actor=actor, **body.model_dump(mode="json"))


@operation(Ability.VIEW, returns=BlockSerializer, scope=Scope.TEAMS)
def get_block(actor: Actor, id: int) -> Block:
    """One block."""
    return _find(actor, id)


@operation(Ability.ADMINISTER, scope=Scope.TEAMS)
def lift_block(actor: Actor, id: int) -> None:
    """Let calls through again."""
    found = _find(actor, id)
    unblock(actor=actor, kind=found.kind, target=found.target)


urlpatterns = [
    route("blocks/", get=list_blocks, post=create_block),
    route("blocks/<row:id>/", get=get_block, delete=lift_block),
]
