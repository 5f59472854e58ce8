"""Tools that are easily taken for each other, and whose descriptions do not say which to choose."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from registry.policy.quality.lint.likeness import Profile, pair_of, profiles_of
from registry.policy.quality.lint.subject import Note, Pair, Subject, listed

Together = Callable[[Subject, Subject], bool]
"""Whether some surface has both."""
Confusions = Mapping[tuple[str, str], int]
"""By the keys of a wrong tool and of the right one, how often agents called the first and then the second."""
_COMPARISONS, _FEWEST_NEIGHBOURS = 50_000, 10
_MARKS = 8
_PAIRS_SHOWN = 10
_FAMILY, _ROUNDS = 6, 3
_STILL_CONFUSED = 3
_GUIDANCE = re.compile(r"^(Use|Avoid) when: (.*)", re.MULTILINE)


def mentions(subject: Subject, other: Subject) -> bool:
    """A name that is also a plain word, such as `search`, counts only in backticks."""
    for name in {other.name, other.own_name} - {subject.name, subject.own_name}:
        if name in subject.description:
            pattern = f"`{name}`" if name.isalpha() and name.islower() else rf"(?<![\w-]){re.escape(name)}(?![\w-])"
            if re.search(pattern, subject.description, re.ASCII):
                return True
    return False


def _is_settled(pair: Pair) -> bool:
    """They say which to choose: by naming the other, by a "use when", or by naming their different upstreams."""
    one, other = pair.one, pair.other
    return pair.confusions < _STILL_CONFUSED and (
        mentions(one, other)
        or mentions(other, one)
        or _GUIDANCE.findall(one.description) != _GUIDANCE.findall(other.description)
        or (one.group != other.group and one.names_its_upstream and other.names_its_upstream)
    )


def alike_pairs(
    subjects: Sequence[Subject], together: Together, confusions: Confusions, only: Subject | None = None
) -> Iterator[Pair]:
    """Among all, or between `only` and the rest."""
    profiles = profiles_of(subjects)
    if only:
        own = profiles[subjects.index(only)]
        candidates: Iterable[tuple[Profile, Profile]] = ((own, other) for other in profiles if other is not own)
    else:
        candidates = _candidates(profiles, confusions)
    for one, other in candidates:
        keys = one.subject.key, other.subject.key
        seen = confusions.get(keys, 0) + confusions.get(keys[::-1], 0) if confusions else 0
        if (pair := pair_of(one, other, seen)) and together(pair.one, pair.other) and not _is_settled(pair):
            yield pair


def _candidates(profiles: Sequence[Profile], confusions: Confusions) -> Iterator[tuple[Profile, Profile]]:
    """Each tool with those before it that share most of its telling words, and with all that it was taken for."""
    neighbours = max(_COMPARISONS // (len(profiles) or 1), _FEWEST_NEIGHBOURS)
    holders: dict[object, deque[int]] = defaultdict(lambda: deque(maxlen=neighbours))
    places, confused = {it.subject.key: place for place, it in enumerate(profiles)}, defaultdict(set)
    for wrong, right in confusions:
        if wrong != right and wrong in places and right in places:
            earlier, later = sorted((places[wrong], places[right]))
            confused[later].add(earlier)
    for place, profile in enumerate(profiles):
        name, wording = profile.name.weights, profile.wording.weights
        marks = [
            *(frozenset(words) for words in (name, wording, profile.parameters.weights)),
            *(("name", word) for word in _telling(name)),
            *_telling(wording),
        ]
        queues = [holders[mark] for mark in dict.fromkeys(marks)]
        shared = Counter(chain.from_iterable(queues))
        nearest = sorted(shared, key=shared.__getitem__, reverse=True)[:neighbours]
        yield from ((profiles[other], profile) for other in sorted({*nearest, *confused.get(place, ())}))
        for queue in queues:
            queue.append(place)


def _telling(weights: Mapping[str, float]) -> list[str]:
    return sorted(sorted(weights), key=weights.__getitem__, reverse=True)[:_MARKS]


def look_alikes(
    subjects: Sequence[Subject], together: Together, confusions: Confusions, only: Subject | None = None
) -> Iterator[Note]:
    """A note for each family of tools that alike pairs join. Pairs that would overfill a family make further ones."""
    pairs = sorted(alike_pairs(subjects, together, confusions, only), key=lambda pair: -pair.score)
    places = {subject: -1 if subject is only else place for place, subject in enumerate(subjects)}
    for most in (len(subjects),) if only else (*[_FAMILY] * _ROUNDS, len(subjects)):
        families, pairs = _joined(pairs, most)
        for own in families:
            yield _note(sorted({it for pair in own for it in (pair.one, pair.other)}, key=places.__getitem__), own)


def _joined(pairs: Sequence[Pair], most: int) -> tuple[list[list[Pair]], list[Pair]]:
    """The pairs of each family of up to `most` tools, and those left over. Any number may share one wording."""
    family: dict[Subject, list[Subject]] = {}
    for pair in pairs:
        small, large = sorted((family.setdefault(it, [it]) for it in (pair.one, pair.other)), key=len)
        if small is not large and (len(small) + len(large) <= most or pair.likeness.wording > 0.99):
            large += small
            family |= dict.fromkeys(small, large)
    inside, left = defaultdict[Subject, list[Pair]](list), list[Pair]()
    for pair in pairs:
        (inside[family[pair.one][0]] if family[pair.one] is family[pair.other] else left).append(pair)
    return list(inside.values()), left


def _note(family: Sequence[Subject], pairs: Sequence[Pair]) -> Note:
    worst = tuple(pairs[:_PAIRS_SHOWN])
    message = f"{listed([subject.name for subject in family])} read alike, and are easily taken for each other."
    fix = (
        f'Say in each when to choose it over the others, as in "Use {worst[0].other.name} instead to …", '
        "or hide all but one."
    )
    return Note("look_alike", "warning", tuple(family), message, fix, pairs=worst)
