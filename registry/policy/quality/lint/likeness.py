"""How easily one tool is taken for another, as a logistic score of a few parts that an editor can check.

`python -m benchmarks.look_alikes --fit` gives the weights.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain
from operator import and_, mul

from registry.policy.quality.lint.meanings import FAMILIES, VERBS, meanings_of
from registry.policy.quality.lint.subject import Likeness, Pair, Subject
from registry.policy.text.words import fragments_of, words_of

ALIKE = 0.25
WEIGHTS = {
    "base": -4.0,
    "name": 2.4,
    "wording": 1.7,
    "coverage": 3.5,
    "parameters": 1.2,
    "writes": 0.9,
    "things": -2.9,
    "crowd": -1.8,
}
_EFFECTS = 0.3
_CONFUSION, _MOST_CONFUSIONS = 1.0, 6
_RELATED, _APART = 0.7, 0.1
_SAME_WORDING = 0.8
_FEWEST_TOOLS, _FULL_CROWD = 12, 40
_READS, _WRITES = frozenset({"get", "list", "search"}), frozenset({"create", "update", "delete"})
_ANY_WRITE = frozenset({"write", "manage", "upsert"})
_BATCH = frozenset(meanings_of("batch bulk multiple"))
_QUANTITIES = _BATCH | frozenset(meanings_of("manage upsert all"))
_NO_THINGS = VERBS | _QUANTITIES | frozenset(meanings_of("count content text markdown html json csv raw"))
_KEYS = frozenset(meanings_of("id key number index"))
_QUALIFIERS = ("by", "from", "with", "without", "to", "for", "in", "as", "at", "on", "of", "after", "before", "near")
_QUALIFIER = re.compile(
    rf"[_.-](?:{'|'.join(_QUALIFIERS)})[_.-]|(?<=[a-z])(?:{'|'.join(_QUALIFIERS).title()})(?=[A-Z])"
)
_SUFFIX = re.compile(r"[a-z]{1,2}|\d+")
_PLURAL = re.compile(r"(?<![su])(?<!etail)s$")


class Words:
    """A word weighs the less, the more of an upstream's tools have it, so what they all repeat hardly counts."""

    __slots__ = ("_words", "weights")

    def __init__(self, words: frozenset[str], rarity: Mapping[str, float]) -> None:
        length = math.hypot(*map(rarity.__getitem__, words))
        self._words, self.weights = words, {word: rarity[word] / length for word in words}

    def nearness(self, other: "Words") -> float:
        if not (common := self._words & other._words):
            return 0
        return min(sum(map(mul, map(self.weights.__getitem__, common), map(other.weights.__getitem__, common))), 1)

    def share_in(self, words: frozenset[str]) -> float:
        if len(common := self._words & words) in (0, len(self._words)):
            return 1 if common else 0
        return math.hypot(*map(self.weights.__getitem__, common)) ** 2


@dataclass(frozen=True, slots=True)
class Reading:
    """What one tool's definition says, whatever stands beside it."""

    words: tuple[str, ...]
    """Of its name, as written."""
    verbs: frozenset[str]
    families: frozenset[str]
    """Which of the common verbs its own are a kind of."""
    only_reads: bool | None
    gives_many: bool
    nouns: tuple[str, ...]
    """Of its name, before any "by" or "from"."""
    thing: str
    """The last of them, without the plural that the stemmer leaves in "skus"."""
    name: frozenset[str]
    spelling: frozenset[str]
    """Fragments of its name, so that `lpush` is near `rpush`."""
    wording: frozenset[str]
    parameters: frozenset[str]
    gist: frozenset[str]
    """The words of its name and first sentence."""
    vocabulary: frozenset[str]
    is_bare: bool
    """Its description is a verb and no more, so it could be about anything."""


def _verbs(named: Sequence[str], opening: Sequence[str]) -> frozenset[str]:
    """A word that may also be a noun, or that we do not know, shows as the verb by opening the description too."""
    found = chain(
        (it for it in named[:1] if it in FAMILIES and it in opening[:2]),
        (it for it in named if it in VERBS),
        (it for it in opening[:1] if it in FAMILIES or it in named),
        (it for it in named[:1] if it in FAMILIES),
        (it for it in opening[:3] if it in VERBS),
    )
    return frozenset([*found][:1])


@lru_cache(maxsize=20_000)
def _reading(subject: Subject) -> Reading:
    words, head = words_of(subject.own_name), _QUALIFIER.split(subject.own_name, maxsplit=1)[0]
    named, opening = meanings_of(head), meanings_of(subject.opening)[:40]
    verbs = _WRITES if _ANY_WRITE.intersection(words) else _verbs(named, opening)
    families = frozenset(FAMILIES[it] for it in verbs if it in FAMILIES)
    name = subject.named - VERBS - _QUANTITIES
    nouns = tuple(it for it in named if it not in _NO_THINGS and it not in verbs and not _SUFFIX.fullmatch(it))
    is_plural = bool(_PLURAL.search(head) or subject.named & {"list", "search", "all"})
    return Reading(
        words=tuple(words),
        verbs=verbs,
        families=families,
        only_reads=families <= _READS if families else subject.effect == "read" if subject.effect else None,
        gives_many=is_plural and not subject.named & _BATCH,
        nouns=nouns,
        thing=nouns[-1].rstrip("s") if nouns else "",
        name=name,
        spelling=frozenset(chain.from_iterable(fragments_of(it) for it in words if VERBS.isdisjoint(meanings_of(it)))),
        wording=frozenset(opening) - VERBS or name,
        parameters=frozenset(map(str.casefold, subject.parameters)),
        gist=name.union(opening) - VERBS,
        vocabulary=(name | subject.said).union(*map(_parameter_words, subject.parameters)),
        is_bare=VERBS.issuperset(opening) and bool(subject.said) and subject.said <= VERBS,
    )


@lru_cache(maxsize=20_000)
def _parameter_words(name: str) -> tuple[str, ...]:
    return tuple(meanings_of(name))


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """A tool beside the others of its upstream."""

    subject: Subject
    reading: Reading
    name: Words
    spelling: Words
    wording: Words
    parameters: Words
    things: frozenset[str]
    """Its nouns that the upstream treats as things in their own right."""
    is_step: bool
    """Another tool's name differs only in its word for "update", as with save and submit, so verbs say little here."""
    holders: Mapping[str, int]
    """For each word, a bit for every tool of the upstream that has it in its gist."""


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
    parts = [(it.name, it.spelling, it.wording, it.parameters) for it in readings]
    rarities = [_rarity(column) for column in zip(*parts, strict=True)]
    things, holders = _things(readings, subjects), defaultdict[str, int](int)
    updates = Counter(
        spelling for spelling, _ in {(it.spelling, it.words) for it in readings if it.verbs == {"update"}}
    )
    for place, reading in enumerate(readings):
        for word in reading.gist:
            holders[word] |= 1 << place
    profiles = []
    for subject, it, own in zip(subjects, readings, parts, strict=True):
        name, spelling, wording, parameters = map(Words, own, rarities)
        is_step, its_things = it.verbs == {"update"} and updates[it.spelling] > 1, things.intersection(it.nouns)
        profiles.append(Profile(subject, it, name, spelling, wording, parameters, its_things, is_step, holders))
    return profiles


def _rarity(texts: Sequence[frozenset[str]]) -> dict[str, float]:
    tools = max(len(texts), _FEWEST_TOOLS) + 2
    return {word: math.log(tools / holders) for word, holders in Counter(chain.from_iterable(texts)).items()}


def _things(readings: Sequence[Reading], subjects: Sequence[Subject]) -> frozenset[str]:
    """What has several actions, a list or an id, as "comment" has. "Inline" and "latest" only tell variants apart."""
    actions = Counter(noun for noun, _ in {(it.nouns[-1], it.verbs) for it in readings if it.nouns})
    parameters = map(_parameter_words, {name for subject in subjects for name in subject.parameters})
    keyed = (words[-2] for words in parameters if len(words) > 1 and words[-1] in _KEYS)
    listed = (it.nouns[-1] for it in readings if it.nouns and it.only_reads and it.gives_many)
    return frozenset(noun for noun, count in actions.items() if count > 1).union(keyed, listed)


def _is_vague(one: Reading, other: Reading) -> bool:
    """A description is only a verb, and its name holds nothing that the other's lacks."""
    return (one.is_bare and one.name <= other.name) or (other.is_bare and other.name <= one.name)


def _action(first: Profile, second: Profile) -> float:
    one, other = first.reading, second.reading
    if one.only_reads and other.only_reads:
        if one.gives_many != other.gives_many and one.thing == other.thing:
            return _APART  # A list, and one of its rows.
        return 1 if one.verbs & other.verbs or (one.gives_many and other.gives_many) else _RELATED
    both_write = one.only_reads is other.only_reads is False
    if one.verbs & other.verbs or (both_write and (first.is_step or second.is_step or _is_vague(one, other))):
        return 1
    verbs = one.verbs | other.verbs
    is_apart = (
        {one.only_reads, other.only_reads} == {True, False}
        or (one.families and other.families and not one.families & other.families)
        or any(f"un{verb}" in verbs for verb in verbs)
    )
    return _APART if is_apart else _RELATED


def _siblings(profile: Profile, words: frozenset[str]) -> int:
    return max(reduce(and_, map(profile.holders.__getitem__, words)).bit_count() - 2, 0) if words else 0


def likeness_of(one: Profile, other: Profile) -> Likeness:
    first, second = one.reading, other.reading
    name, wording = one.spelling.nearness(other.spelling), one.wording.nearness(other.wording)
    parameters = max(one.parameters.share_in(second.parameters), other.parameters.share_in(first.parameters))
    coverage = (one.name.share_in(second.vocabulary) + other.name.share_in(first.vocabulary)) / 2
    own_things = (not one.things <= second.name) + (not other.things <= first.name)
    if _is_vague(first, second):
        wording, own_things = max(name, parameters), 0
    elif wording >= _SAME_WORDING and (first.wording <= second.wording or second.wording <= first.wording):
        # Where the descriptions say the same, different names do not tell a model which to take.
        name, coverage, own_things = max(name, wording), max(coverage, wording), 0
    shared = first.gist & second.gist
    return Likeness(
        action=_action(one, other),
        name=name,
        wording=wording,
        coverage=coverage,
        parameters=parameters,
        may_write=not (first.only_reads or second.only_reads),
        own_things=own_things,
        siblings=max(_siblings(one, shared), 0 if one.holders is other.holders else _siblings(other, shared)),
    )


def terms_of(it: Likeness) -> tuple[float, ...]:
    """In the order of `WEIGHTS`."""
    action, crowd = it.action, min(math.log(1 + it.siblings / 2, _FULL_CROWD / 2), 1)
    alike = action * it.name, action * it.wording, action * it.coverage, action * it.parameters, action * it.may_write
    return (1, *alike, it.own_things / 2, crowd)


def pair_of(one: Profile, other: Profile, confusions: int = 0) -> Pair | None:
    """The two with their score, if it is high enough to report."""
    if not confusions and _action(one, other) == _APART:  # No likeness makes up for that.
        return None
    likeness, effects = likeness_of(one, other), (one.subject.effect, other.subject.effect)
    effects_differ = all(effects) and effects[0] != effects[1]
    raised = _EFFECTS * effects_differ + _CONFUSION * min(confusions, _MOST_CONFUSIONS)
    score = 1 / (1 + math.exp(-sum(map(mul, WEIGHTS.values(), terms_of(likeness))) - raised))
    return Pair(one.subject, other.subject, score, likeness, effects_differ, confusions) if score >= ALIKE else None
