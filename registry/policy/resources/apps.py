"""MCP Apps: a tool names a `ui://` resource, which its client shows as a view, and which may call tools itself."""

from collections.abc import Callable
from typing import Any

from registry.policy.text.jsontext import Json

_OLDER_KEYS = ("ui/resourceUri", "openai/outputTemplate")


def _ui(holder: Json) -> Json:
    ui = holder.get("_meta", {}).get("ui")
    return ui if isinstance(ui, dict) else {}


def view_of(definition: Json) -> str | None:
    named = (_ui(definition).get("resourceUri"), *map(definition.get("_meta", {}).get, _OLDER_KEYS))
    return next((uri for uri in named if isinstance(uri, str)), None)


def is_for_views(definition: Json) -> bool:
    visibility = _ui(definition).get("visibility")
    return not isinstance(visibility, list) or "app" in visibility


def with_served_view(holder: Json, served: Callable[[str], str]) -> Json:
    """A definition or a result, naming its view by the URI under which that can be read here."""
    if view_of(holder) is None:
        return holder

    def renamed(fields: Json, *keys: str) -> dict[str, Any]:
        return {key: served(it) if key in keys and isinstance(it, str) else it for key, it in fields.items()}

    ui = {"ui": renamed(_ui(holder), "resourceUri")} if _ui(holder) else {}
    return {**holder, "_meta": renamed(holder["_meta"], *_OLDER_KEYS) | ui}
