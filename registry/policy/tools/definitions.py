"""What an upstream's tool definition amounts to: whether it can be served, what it does, and what it promises."""

import re
from typing import Any, Literal

from registry.policy.schemas.editing import copy_of
from registry.policy.schemas.references import References
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.repairs import HINTS, Unusable, repair
from registry.policy.upstreams.openapi.route import request_shape

__all__ = ["Effect", "Unusable", "contract", "hinted_effect", "mend", "mendings", "suggest_effect"]

Effect = Literal["read", "write", "destructive"]


def _forms(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DESTRUCTIVE = _forms(
    "delete del remove rm drop destroy purge erase wipe truncate clear reset revoke terminate kill cancel overwrite "
    "uninstall prune discard unlink revert rollback flush evict ban deactivate disable shutdown force replace "
    "exec execute run eval evaluate shell pay refund transfer charge withdraw merge deploy write"
)
_WRITE = _forms(
    "create add insert append update edit modify set put post patch save upload send submit publish assign unassign "
    "move rename copy fork push commit checkout mark toggle enable start stop restart close reopen approve reject "
    "invite register subscribe unsubscribe star unstar lock unlock archive restore import sync trigger apply attach "
    "reply transition click press fill drag install manage dismiss upsert generate rotate change acknowledge ack "
    "claim consume pop increment grant resolve notify book schedule"
)
_READ = _forms(
    "get list read search find fetch show view describe lookup count inspect retrieve browse diff compare preview"
)
_OPEN_ENDED = _forms("sql script statement mutation graphql")
_JOINERS = _forms("and or then")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WARNING = re.compile(r"\b(irreversibl[ey]|permanently|cannot be undone|destructive)\b", re.IGNORECASE)
_PROSE = ("description", "title", "examples", "example", "$comment")


def mend(definition: Any) -> Json:
    """A definition that every client accepts; the same object if it already is one. Raises Unusable otherwise."""
    return repair(definition)[0]


def mendings(definition: Any) -> list[str]:
    """What `mend` changes, in plain words. Empty for a sound definition, and for one that is past mending."""
    try:
        return repair(definition)[1]
    except Unusable:
        return []


def _hints(definition: Json) -> Json:
    annotations = definition.get("annotations")
    given = annotations if isinstance(annotations, dict) else {}
    return {hint: given[hint] for hint in HINTS if isinstance(given.get(hint), bool)}


def hinted_effect(definition: Json) -> Effect | None:
    """The effect that the upstream declares, or None if the tool is unclassified."""
    hints = _hints(definition)
    if hints.get("readOnlyHint"):
        return "read"
    if "destructiveHint" in hints:
        return "destructive" if hints["destructiveHint"] else "write"
    return None


def suggest_effect(definition: Json) -> tuple[Effect, str]:
    """A guess for a person to confirm, with its reason. Doubt always moves it away from `read`."""
    name = [word.lower() for word in _WORD.findall(str(definition.get("name", "")))]
    description = str(definition.get("description") or "")[:2000]
    verbs = _verbs_of(description)
    if warning := _WARNING.search(description):
        return "destructive", f'The description says "{warning[0].lower()}".'
    acting = _acting_words(name)
    changing: tuple[tuple[Effect, frozenset[str]], ...] = (("destructive", _DESTRUCTIVE), ("write", _WRITE))
    for effect, known in changing:
        for place, words in (("name", acting), ("description", verbs)):
            if word := next((word for word in words if word in known), None):
                return effect, f'The {place} says "{word}".'
    if word := next((word for word in name if word in _OPEN_ENDED), None):
        return "destructive", f'The name says "{word}", so what it does may depend on its arguments.'
    if word := next((word for word in name if word in _READ), None):
        if _hints(definition).get("readOnlyHint") is False:
            return "write", f'The name says "{word}", but the upstream says that the tool is not read-only.'
        return "read", f'The name says "{word}", and nothing speaks of a change.'
    return "destructive", "Neither the name nor the description shows that it is safe."


def seems_to_read(definition: Json) -> bool:
    """For diagnosis only. Some SDKs call every tool destructive unless told otherwise, so there the words decide."""
    if (hinted := hinted_effect(definition)) in ("read", "write"):
        return hinted == "read"
    hints: Json = {"annotations": {}} if hinted else {}
    return suggest_effect(definition | hints)[0] == "read"


def _acting_words(name: list[str]) -> list[str]:
    """After a reading verb come nouns (`get_commit`, `list_merge_requests`), unless `and` or `or` adds an action."""
    first = next((index for index, word in enumerate(name) if word in _READ), len(name))
    rest = name[first + 1 :]
    if _JOINERS.intersection(rest):
        return name
    return name[:first] + [
        word for word in rest if word in ("delete", "remove", "destroy", "purge", "update", "create")
    ]


def _verbs_of(description: str) -> list[str]:
    """The words that open a sentence or follow `and`, `or`, `then` or `also`, without a closing s."""
    found = re.findall(r"(?:^|[.|;] |\n|\b(?:and|or|then|also|will) )([a-z]+)", description.strip().lower())
    return [form for word in found for form in (word, word.removesuffix("s"), word.removesuffix("es"))]


def contract(definition: Json) -> str:
    """A digest of what suspends a tool when it changes: its schemas without their prose, hints and HTTP request."""
    schemas = [_bare(definition.get("inputSchema")), _bare(definition.get("outputSchema"))]
    return digest([*schemas, _hints(definition), request_shape(definition)])


def _bare(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    bare = copy_of(schema)
    for _, node in list(References(bare).everywhere()):
        for keyword in _PROSE:
            node.pop(keyword, None)
        # Servers that build these from a set list them in a new order at every start.
        for keyword in ("required", "enum", "type"):
            if isinstance(node.get(keyword), list):
                node[keyword].sort(key=digest)
    return bare
