"""How easily one tool is taken for another, as a score that can be explained.

    action * thing * (name + wording + parameters, weighted) + differing effects + confusions seen

The weights were chosen on the parts `tuning` and `first_aside` of `benchmarks/data/look_alikes.yaml`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from registry.policy.quality.lint.meanings import VERBS, meanings_of
from registry.policy.quality.lint.subject import Pair, Subject
from registry.policy.text.words import words_of

ALIKE = 0.38
_NAME, _WORDING, _PARAMETERS = 0.6, 0.25, 0.15
_CONTAINED = 0.2
"""How far it counts that all the words of one are among the other's, beside the share that they have in common."""
_SAME_WORDING = 0.7
_COMMONNESS = 0.5
_EFFECTS = 0.05
_CONFUSION, _MOST_CONFUSIONS = 0.1, 5
_UNKNOWN_ACTION, _OTHER_ACTION = 0.6, 0.3
_NEAR_ACTIONS = {frozenset({"list", "search"}): 0.9}
_WRITES = frozenset({"create", "update", "delete"})
_ANY_WRITE = frozenset({"write", "manage", "upsert"})
_OTHER_THING = 0.7
_FORMS = frozenset(meanings_of("manage upsert batch bulk multiple all count content text markdown html json csv raw"))
"""Words that end a name and say how its thing comes, and not what it is."""
_NO_THINGS = VERBS | _FORMS
_QUALIFIER = re.compile(r"[_.-](?:by|from|with|to|for|in|as)[_.-]|(?<=[a-z])(?:By|From|With|To|For|In|As)(?=[A-Z])")
_SUFFIX = re.compile(r"[a-z]{1,2}|\d+")
_PLURAL = re.compile(r"(?<![su])(?<!etail)s$")


class Words:
    """A word weighs the less, the more of an upstream's tools have it."""

    __slots__ = ("total", "weights")

    def __init__(self, words: Iterable[str], holders: Mapping[str, int]) -> None:
        self.weights = {word: _weight(holders[word]) for word in words}
        self.total = sum(self.weights.values())

    def nearness(self, other: "Words", contained: float = 0) -> float:
        mine, theirs = self.weights, other.weights
        if not (common := mine.keys() & theirs.keys()):
            return 0
        shares = sum(map(mine.__getitem__, common)) / self.total, sum(map(theirs.__getitem__, common)) / other.total
        return contained * max(shares) + (1 - contained) * min(shares)


@lru_cache(maxsize=1024)
def _weight(holders: int) -> float:
    return 1 / (1 + _COMMONNESS * math.log(max(holders / 2, 1)))


@dataclass(frozen=True, slots=True)
class Reading:
    """What one tool's definition says, whatever stands beside it."""

    actions: frozenset[str]
    thing: str
    """What it acts on: the last noun of its name, before any "by" or "from"."""
    name: frozenset[str]
    wording: frozenset[str]
    parameters: frozenset[str]
    is_bare: bool
    """Its description is a verb and no more, so it could be about anything."""


@lru_cache(maxsize=20_000)
def _reading(subject: Subject) -> Reading:
    words, opening = words_of(subject.own_name), meanings_of(subject.opening)[:40]
    named = meanings_of(_QUALIFIER.split(subject.own_name, maxsplit=1)[0])
    # A verb that we do not know, such as "merge", shows by opening the description too.
    verbs = [it for it in named if it in VERBS] or [it for it in opening[:1] if it in VERBS or it in named]
    actions = _WRITES if _ANY_WRITE.intersection(words) else frozenset(verbs)
    if actions == {"get"} and _PLURAL.search(subject.own_name):
        actions = frozenset({"list"})
    nouns = [it for it in named if it not in _NO_THINGS and it not in actions and not _SUFFIX.fullmatch(it)]
    name = subject.named - VERBS - actions | (frozenset() if nouns else actions)
    return Reading(
        actions=actions,
        thing=nouns[-1] if nouns else "",
        name=name,
        wording=frozenset(opening) - VERBS or name,
        parameters=frozenset(map(str.casefold, subject.parameters)),
        is_bare=VERBS.issuperset(opening) and bool(subject.said) and subject.said <= VERBS,
    )


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    subject: Subject
    reading: Reading
    name: Words
    wording: Words
    parameters: Words


def profiles_of(subjects: Sequence[Subject]) -> list[Profile]:
    upstreams = defaultdict(list)
    for subject in subjects:
        upstreams[subject.group].append(subject)
    found = {it.subject: it for own in upstreams.values() for it in _profiles(tuple(own))}
    return [found[subject] for subject in subjects]


@lru_cache(maxsize=200)
def _profiles(subjects: tuple[Subject, ...]) -> list[Profile]:
    """Of one upstream's tools, so that an edit leaves the other upstreams' as they were."""
    readings = [_reading(subject) for subject in subjects]
    parts = [(it.name, it.wording, it.parameters) for it in readings]
    holders = [Counter(chain.from_iterable(column)) for column in zip(*parts, strict=True)]
    return [
        Profile(subject, reading, *map(Words, own, holders))
        for subject, reading, own in zip(subjects, readings, parts, strict=True)
    ]


@lru_cache(maxsize=4096)
def _action(one: frozenset[str], other: frozenset[str], is_bare: bool) -> float:
    if not (one and other):
        return _UNKNOWN_ACTION
    if one & other or (is_bare and one | other <= _WRITES):
        return 1
    return max(_NEAR_ACTIONS.get(frozenset({mine, theirs}), _OTHER_ACTION) for mine in one for theirs in other)


def _could_be(bare: Reading, other: Reading) -> bool:
    return bare.is_bare and bare.name - VERBS <= other.name


def _has_one_target(one: Reading, other: Reading) -> bool:
    """The same thing, or one name is the other with a word more, as in `git_diff` and `git_diff_staged`."""
    if one.thing == other.thing or not (one.thing and other.thing):
        return True
    return (one.name < other.name or other.name < one.name) and len(one.name ^ other.name) == 1


def pair_of(one: Profile, other: Profile, confusions: int = 0) -> Pair | None:
    """The two with their score, if it is high enough to report."""
    first, second = one.reading, other.reading
    is_bare = (first.is_bare or second.is_bare) and (_could_be(first, second) or _could_be(second, first))
    action = _action(first.actions, second.actions, is_bare)
    # Where the descriptions say the same, different names do not tell a model which to take.
    is_nested = first.wording <= second.wording or second.wording <= first.wording
    says_the_same = is_nested and one.wording.nearness(other.wording) >= _SAME_WORDING
    same_thing = is_bare or says_the_same or _has_one_target(first, second)
    scale = action * (1 if same_thing else _OTHER_THING)
    effects = one.subject.effect, other.subject.effect
    effects_differ = all(effects) and effects[0] != effects[1]
    raised = _EFFECTS * effects_differ + _CONFUSION * min(confusions, _MOST_CONFUSIONS)
    if scale + raised < ALIKE:
        return None
    name = one.name.nearness(other.name, _CONTAINED)
    if not says_the_same and scale * (_NAME * name + _WORDING + _PARAMETERS) + raised < ALIKE:
        return None
    wording = 1 if is_bare else one.wording.nearness(other.wording, _CONTAINED)
    parameters = one.parameters.nearness(other.parameters, _CONTAINED)
    nearness = _NAME * (max(name, wording) if says_the_same else name) + _WORDING * wording + _PARAMETERS * parameters
    score = min(scale * nearness + raised, 1)
    if score < ALIKE:
        return None
    return Pair(
        one.subject, other.subject, score, action, same_thing, name, wording, parameters, effects_differ, confusions
    )
