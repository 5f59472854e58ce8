"""All the rules, over one list of tools."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, get_args

from registry.policy.quality.lint.abbreviations import unexplained
from registry.policy.quality.lint.look_alikes import look_alikes
from registry.policy.quality.lint.names import Rule
from registry.policy.quality.lint.parameters import undocumented
from registry.policy.quality.lint.single import notes_on
from registry.policy.quality.lint.subject import SEVERITIES, Note, Subject, listed
from registry.policy.quality.lint.thin import thin_descriptions
from registry.policy.schemas.editing import prune_definitions
from registry.policy.text.jsontext import dumps, storable
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.client_limits import limit_warnings
from registry.policy.tools.definitions import Unusable, mend, mendings

_UNUSED_TOKENS = 100


def lint_subjects(subjects: Sequence[Subject], glossary: Collection[str]) -> Iterator[Note]:
    yield from unexplained(subjects, glossary)
    yield from undocumented(subjects)
    yield from thin_descriptions(subjects)
    yield from (note for subject in subjects for note in notes_on(subject))


def over_limits(subjects: Sequence[Subject]) -> Iterator[Note]:
    by_name = {subject.name: subject for subject in subjects}
    for warning in limit_warnings([subject.definition for subject in subjects]):
        message, _, fix = warning.message.partition(". ")
        message = f"{message}. This affects {listed(list(warning.tools))}."
        yield Note("client_limit", "warning", tuple(by_name[name] for name in warning.tools), message, fix)


def in_order(notes: Iterable[Note]) -> list[Note]:
    rules = get_args(Rule)
    return sorted(
        notes, key=lambda it: (SEVERITIES.index(it.severity), rules.index(it.rule), -it.score, it.subjects[0].key)
    )


def lint_catalog(entries: Sequence[Any], glossary: Collection[str] = ()) -> list[Note]:
    """A server's own list, as it sends it."""
    subjects, notes = [], []
    for number, entry in enumerate(entries, start=1):
        name = storable(str((isinstance(entry, dict) and entry.get("name")) or f"entry {number}"), 200)
        try:
            subjects.append(subject := Subject(name, mend(entry), name))
            faults = " ".join(mendings(entry))
        except Unusable as error:
            subject, faults = Subject(name, {"name": name}, name), str(error)
        if faults:
            message = f"{name} may make a client drop the whole list. {faults}"
            notes.append(Note("unusable_definition", "error", (subject,), message, "Correct the definition."))
    counts = Counter(subject.name for subject in subjects)
    for subject in {subject.name: subject for subject in subjects if counts[subject.name] > 1}.values():
        message = f"{subject.name} is listed {counts[subject.name]} times."
        notes.append(Note("unusable_definition", "error", (subject,), message, "Give each tool a name of its own."))
    notes += [
        *look_alikes(subjects, lambda *_: True, {}),
        *lint_subjects(subjects, glossary),
        *over_limits(subjects),
        *_unused(subjects),
    ]
    return in_order(notes)


def _unused(subjects: Sequence[Subject]) -> Iterator[Note]:
    schemas = {subject: subject.definition["inputSchema"] for subject in subjects}
    waste = {
        subject: count_tokens(dumps(schema)) - count_tokens(dumps(pruned))
        for subject, schema in schemas.items()
        if (pruned := prune_definitions(schema)) is not schema
    }
    if heavy := tuple(subject for subject, tokens in waste.items() if tokens >= _UNUSED_TOKENS):
        names = listed([subject.name for subject in heavy])
        message = f"About {sum(waste.values()):,} tokens go to $defs that nothing refers to, in {names}."
        yield Note("outsized_definition", "warning", heavy, message, "Give each tool only the $defs that it uses.")
