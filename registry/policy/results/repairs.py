"""Repairs to a result. The official SDKs refuse all of it over one part, and the model then sees nothing."""

from contextlib import suppress
from typing import Any

from registry.policy.results.notices import with_notice
from registry.policy.schemas.validators import Validator
from registry.policy.text.jsontext import Json, dumps, loads

_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource_link": {"uri": str, "name": str},
    "resource": {"resource": dict},
}
_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_NEVER_NULL = frozenset(
    {"structuredContent", "isError", "_meta", "annotations", "audience", "priority", "lastModified", "icons"}
    | {"name", "title", "description", "mimeType", "size", "text", "blob"}
)
_MAX_QUOTED = 2000


def repaired(result: Json) -> Json:
    """Without nulls where the protocol allows none, and with text in place of each block that is not one."""
    return _without_nulls(result) | {"content": [_readable(block) or _quoted(block) for block in result["content"]]}


def is_past_repair(result: Json) -> bool:
    """Every block is malformed. One of a type that a later revision may define is not."""

    def is_malformed(block: Any) -> bool:
        kind = block.get("type") if isinstance(block, dict) else None
        return (not isinstance(kind, str) or kind in _FIELDS) and _readable(block) is None

    return bool(result["content"]) and "structuredContent" not in result and all(map(is_malformed, result["content"]))


def _without_nulls(holder: Json) -> Json:
    if None not in holder.values():
        return dict(holder)
    return {name: value for name, value in holder.items() if value is not None or name not in _NEVER_NULL}


def _readable(block: Any) -> Json | None:
    if not isinstance(block, dict):
        return _text(block) if isinstance(block, str) else None
    if len(block) == 2 and block.get("type") == "text" and isinstance(block.get("text"), str):
        return block  # As nearly all are.
    block, kind = _without_nulls(block), block.get("type")
    for name in ("annotations", "resource"):
        if isinstance(block.get(name), dict):
            block[name] = _without_nulls(block[name])
    if kind == "resource_link" and "name" not in block:
        block["name"] = block.get("uri")
    fields = _FIELDS.get(kind) if isinstance(kind, str) else None
    if fields and all(isinstance(block.get(name), expected) for name, expected in fields.items()):
        inner = block["resource"] if kind == "resource" else None
        if inner is None or all(isinstance(it, str) for it in (inner.get("uri"), inner.get("text", inner.get("blob")))):
            return dict(block)
    return _text(block["text"]) if isinstance(block.get("text"), str) else None


def _quoted(block: Any) -> Json:
    """As JSON and nothing else, and whole or not at all, so that the filter finds its fields and secrets."""
    size = len(dumps(block))
    return _text(dumps({"unreadable_content": block if size <= _MAX_QUOTED else f"{size:,} characters, left out"}))


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def for_revision(result: Json, revision: str) -> Json:
    """A tool's result or a prompt, with text in place of the kinds of content that this revision lacks."""

    def known(block: Json) -> Json:
        if revision >= _SINCE.get(str(block.get("type")), ""):
            return block
        if block["type"] == "audio":
            return _text(f"[Audio is left out, because MCP {revision} cannot carry it.]")
        about = ", ".join(str(block[name]) for name in ("name", "mimeType", "description") if block.get(name))
        return _text(f"Resource: {block.get('uri')} ({about})")

    if revision >= max(_SINCE.values()):
        return result
    if "content" not in result:
        messages = [{**it, "content": known(it["content"])} for it in result.get("messages", ())]
        return {**result, "messages": messages} if messages else result
    content = [known(block) for block in result["content"]]
    if not content and "structuredContent" in result:
        content = [_text(dumps(result["structuredContent"]))]
    return {**result, "content": content}


def fitted(result: Json, validator: Validator) -> Json:
    """For a tool that is listed with an output schema. The SDKs let only an error go without content that fits it."""
    if "structuredContent" not in result:
        if result.get("isError"):
            return result
        for block in result["content"][:1]:
            with suppress(ValueError):
                if block["type"] == "text" and validator.is_valid(value := loads(block["text"])):
                    return {**result, "structuredContent": value}
    else:
        with suppress(ValueError):
            if validator.is_valid(result["structuredContent"]):
                return result
    rest = unstructured(result)
    if result.get("isError"):
        return rest
    notice = (
        "[The call succeeded, so do not repeat it. Its answer does not fit the tool's output schema, and clients take "
        "such an answer only as an error.]"
    )
    return with_notice(rest | {"isError": True}, notice, unfit=True)


def unstructured(result: Json) -> Json:
    """Without its structured content, which is added to the text unless that holds it already."""
    rest = {name: value for name, value in result.items() if name != "structuredContent"}
    if "structuredContent" in result and "content" in result and not _is_in_the_text(result):
        rest["content"] = [*result["content"], _text(dumps(result["structuredContent"]))]
    return rest


def _is_in_the_text(result: Json) -> bool:
    structured = result["structuredContent"]
    for block in result["content"]:
        with suppress(ValueError):
            if block["type"] == "text" and (block["text"] == structured or loads(block["text"]) == structured):
                return True
    return False
