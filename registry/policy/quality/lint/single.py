"""The rules that need only one tool."""

from collections.abc import Iterator
from functools import lru_cache

from registry.policy.quality.lint.hidden import hidden_text
from registry.policy.quality.lint.meanings import with_english_verbs
from registry.policy.quality.lint.subject import Note, Subject
from registry.policy.tools.naming import is_paging

OUTSIZED_TOKENS = 2000
_ALWAYS_SHORT = {"allowed", "supported", "configured", "types", "categories"}
_READS = frozenset(
    [
        "get",
        "list",
        "search",
        "find",
        "fetch",
        "read",
        "show",
        "view",
        "retrieve",
        "query",
        "describe",
        "lookup",
        "count",
    ]
)
_WRITES = frozenset(
    [
        "create",
        "add",
        "insert",
        "update",
        "edit",
        "modify",
        "set",
        "save",
        "upload",
        "send",
        "submit",
        "write",
        "move",
        "rename",
        "merge",
    ]
)
_DELETES = frozenset(["delete", "remove", "destroy", "purge", "erase", "wipe", "drop", "truncate"])


@lru_cache(maxsize=20_000)
def notes_on(subject: Subject) -> tuple[Note, ...]:
    rules = (hidden_text, _hints, _unbounded_list, _outsized)
    return tuple(note for rule in rules for note in rule(subject))


def _hints(subject: Subject) -> Iterator[Note]:
    hints, words = subject.definition.get("annotations", {}), with_english_verbs(subject.own_name)
    verb = next((word for word in words if word in _READS | _WRITES | _DELETES), "")
    # After a noun, such a word is often a noun too, as in merge_request_list or change_set_view.
    is_sure = bool(verb) and not (verb not in _READS and words[-1] in _READS)
    says = (
        f"its method is {subject.method}" if subject.method in {"PUT", "PATCH", "DELETE"} else f'its name says "{verb}"'
    )
    changes = subject.method in {"PUT", "PATCH", "DELETE"} or (
        is_sure and verb not in _READS and subject.method != "GET"
    )
    deletes = subject.method == "DELETE" or (is_sure and verb in _DELETES and verb != "drop")
    if hints.get("readOnlyHint") and changes:
        fix = "If it changes anything, mark it as a write: clients run read-only tools without asking."
        yield Note("contradicting_hints", "error", (subject,), f"{subject.name} is marked read-only, but {says}.", fix)
    elif hints.get("destructiveHint") is False and deletes and not hints.get("readOnlyHint"):
        message = f"{subject.name} is marked as not destructive, but {says}."
        yield Note(
            "contradicting_hints", "warning", (subject,), message, "Mark it as destructive, unless it can be undone."
        )
    elif (
        hints.get("destructiveHint")
        and not hints.get("readOnlyHint")
        and verb in _READS
        and _only_reads(subject, words)
    ):
        fix = "If it changes nothing, mark it as read-only, so that it needs no confirmation."
        yield Note(
            "contradicting_hints", "warning", (subject,), f"{subject.name} is marked destructive, but {says}.", fix
        )


def _only_reads(subject: Subject, words: list[str]) -> bool:
    acts = _WRITES | _DELETES | {"mark", "replace", "run", "execute", "sql"}
    return acts.isdisjoint([*words, *with_english_verbs(subject.description[:200])]) and subject.method in {
        "",
        "GET",
        "POST",
    }


def _unbounded_list(subject: Subject) -> Iterator[Note]:
    words = with_english_verbs(subject.own_name)
    is_a_list = "list" in words[:2] or words[-1:] == ["list"] or "all" in words
    if not is_a_list or not (_WRITES | _DELETES | _ALWAYS_SHORT | {"mark"}).isdisjoint(words):
        return
    required = subject.definition["inputSchema"].get("required", ())
    if not any(
        is_paging(name) or name not in required or name in {"query", "filter", "q"} for name in subject.parameters
    ):
        message = f"{subject.name} lists everything at once: it has no paging and no optional filter."
        fix = "Add a limit and a cursor, or a filter. If the list is always short, say so and waive this."
        yield Note("unbounded_list", "info", (subject,), message, fix)


def _outsized(subject: Subject) -> Iterator[Note]:
    if subject.core_tokens > OUTSIZED_TOKENS:
        sizes = {f"the parameter {name}": len(str(it)) for name, it in subject.parameters.items()}
        sizes |= {"the description": len(subject.description)}
        message = f"{subject.name} takes about {subject.core_tokens:,} tokens on every turn."
        fix = f"Shorten {max(sizes, key=sizes.__getitem__)}, its largest part, or split the tool by what it does."
        yield Note("outsized_definition", "info", (subject,), message, fix)
