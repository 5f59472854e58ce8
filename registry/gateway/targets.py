"""Which connection to an upstream a caller uses."""

from dataclasses import replace

from registry.gateway.callers import Caller
from registry.gateway.live import Live
from registry.upstreams.protocol import Target, Unavailable


def target_for(live: Live, caller: Caller, upstream: str) -> Target:
    """Every request to an upstream asks here. Equal targets share a connection, and one with an owner has its own."""
    target = live.targets[upstream]
    if isinstance(target, Unavailable):
        raise Unavailable(str(target))
    return replace(target, owner=owner_of(caller)) if target.max_isolated else target


def owner_of(caller: Caller) -> str:
    """From the credential, never from anything that a client picks. An agent's runs count as that agent."""
    return f"agent:{caller.agent_id}" if caller.agent_id else f"person:{caller.person and caller.person.id}"
