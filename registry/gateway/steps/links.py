"""Links in results, given the URIs by which the agent can read them here."""

from functools import partial
from typing import Any

from registry.gateway.attempt import Attempt
from registry.policy.resources.access import grants
from registry.policy.resources.apps import with_served_view
from registry.policy.text.jsontext import Json


def with_served_links(attempt: Attempt, result: Json) -> Json:
    if not grants(attempt.live.snapshot, attempt.caller.role, attempt.caller.scenes, "resources"):
        return result
    result = with_served_view(result, partial(_served, attempt))
    return {**result, "content": [with_served_link(attempt, block) for block in result["content"]]}


def with_served_link(attempt: Attempt, block: Json) -> Json:
    if block.get("type") == "resource_link":
        return {**block, "uri": _served(attempt, block.get("uri"))}
    if block.get("type") == "resource" and isinstance(resource := block.get("resource"), dict) and "uri" in resource:
        return {**block, "resource": {**resource, "uri": _served(attempt, resource["uri"])}}
    return block


def _served(attempt: Attempt, uri: Any) -> Any:
    """A web address is left alone, since a client opens those itself."""
    if attempt.served and isinstance(uri, str) and not uri.lower().startswith(("http://", "https://")):
        for grant in grants(attempt.live.snapshot, attempt.caller.role, attempt.caller.scenes, "resources"):
            if grant.upstream == attempt.served.tool.upstream:
                return grant.served(uri)
    return uri
