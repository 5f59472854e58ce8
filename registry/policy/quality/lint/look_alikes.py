"""Tools whose descriptions do not say how they differ."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from registry.policy.quality.lint.meanings import VERBS, meanings_of
from registry.policy.quality.lint.subject import Note, Subject, listed
from registry.policy.text.words import words_of

Together = Callable[[Subject, Subject], bool]
"""Whether some surface has both."""
_ALIKE = 0.6
"""The share of their words that two descriptions must have in common."""
_NEIGHBOURS = 25
_READING = {"get", "list", "search"}
_GUIDANCE = re.compile(r"^(Use|Avoid) when: (.*)", re.MULTILINE)


def mentions(subject: Subject, other: Subject) -> bool:
    """A name that is also a plain word, such as `search`, counts only in backticks."""
    for name in {other.name, other.own_name} - {subject.name, subject.own_name}:
        pattern = f"`{name}`" if name.isalpha() and name.islower() else rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        if name in subject.description and re.search(pattern, subject.description, re.ASCII):
            return True
    return False


def are_alike(one: Subject, other: Subject) -> bool:
    return _read_the_same(one, other) and not (
        mentions(one, other)
        or mentions(other, one)
        or _GUIDANCE.findall(one.description) != _GUIDANCE.findall(other.description)
    )


def _read_the_same(one: Subject, other: Subject) -> bool:
    shared, differing = one.said & other.said, one.said ^ other.said
    if not differing:
        return bool(shared) or one.named == other.named
    if differing <= _READING and words_of(one.own_name)[-1:] == words_of(other.own_name)[-1:]:
        return bool(shared)  # "List" and "get" differ only when one is about many things and the other about one.
    if len(shared) < (0.45 if one.named == other.named else _ALIKE) * (len(shared) + len(differing)):
        return False
    if (one.said - other.said) & VERBS and (other.said - one.said) & VERBS:
        return False
    first, second = (set(meanings_of(it.opening)) for it in (one, other))
    if one.named != other.named and 2 * len(first & second) <= len(first | second):
        return False  # What they share is small print.
    if _tells_its_name(one, other) or _tells_its_name(other, one):
        return False
    if len(one.said - other.said) > 2 and len(other.said - one.said) > 2 and one.named != other.named:
        return False
    if one.group != other.group and {one.group.lower(), other.group.lower()} & differing:
        return False
    # Names are English even where descriptions are not, so there the match between the two cannot be seen.
    names_differ = (one.named - other.named - VERBS) and (other.named - one.named - VERBS)
    return not (names_differ and one.said - other.said and other.said - one.said and not one.named & one.said - VERBS)


def _tells_its_name(subject: Subject, other: Subject) -> bool:
    """It says what only its name has, as "organization" does for `org`, and the other does not."""
    own_words, own_names = subject.said - other.said, subject.named - other.named
    return any(
        word[:3] == name[:3] and (word.startswith(name) or name.startswith(word))
        for word in own_words
        for name in own_names
    )


def look_alikes(subjects: Sequence[Subject], together: Together) -> Iterator[Note]:
    leaders: dict[Subject, Subject] = {}

    def leader(subject: Subject) -> Subject:
        while (above := leaders.setdefault(subject, subject)) is not subject:
            leaders[subject] = subject = leaders[above]
        return subject

    for one, other in _candidates(subjects):
        if leader(one) is not leader(other) and are_alike(one, other) and together(one, other):
            leaders[leader(one)] = leader(other)
    groups = defaultdict(list)
    for subject in subjects:
        groups[leader(subject)].append(subject)
    return (note_for(group) for group in groups.values() if len(group) > 1)


def _candidates(subjects: Sequence[Subject]) -> Iterator[tuple[Subject, Subject]]:
    """Two similar descriptions share one of their rarest words, so only tools that do are compared."""
    rarity = Counter(word for subject in subjects for word in subject.said)
    holders: dict[object, deque[Subject]] = defaultdict(lambda: deque(maxlen=_NEIGHBOURS))
    for subject in subjects:
        words = sorted(subject.said, key=lambda word: (rarity[word], word))
        telling = [word for word in words if rarity[word] > 1]
        room = int(len(words) * (1 - _ALIKE)) + 1 - (len(words) - len(telling))
        marks = [subject.named, ("said", subject.said - _READING), *telling[: min(max(room, 0), 8)]]
        yield from ((subject, other) for other in dict.fromkeys(it for mark in marks for it in holders[mark]))
        for mark in marks:
            holders[mark].append(subject)


def note_for(group: Iterable[Subject]) -> Note:
    subjects = tuple(group)
    names = [subject.name for subject in subjects]
    message = f"{listed(names)} read alike, and their descriptions do not say how they differ."
    fix = f'Say in each when to choose it over the others, as in "Use {names[1]} instead to …", or hide all but one.'
    return Note("look_alike", "warning", subjects, message, fix)
