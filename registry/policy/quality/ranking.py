"""Ranks tools for a request: BM25 over stems and over fragments, joined by embeddings where there are any.

The weights were chosen by cross-validation on example requests, and not on the requests that measure them.
"""

import heapq
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json
from registry.policy.text.words import fragments_of, stem_of, words_of

MAX_TEXT_CHARACTERS = 2000
_SATURATION, _LENGTH_NORM = 3.0, 0.75
_OWN_WORD, _EXAMPLE_WORD, _PARAMETER_WORD = 2.0, 1.0, 0.25
_FRAGMENT_WEIGHT = 0.5
_LEXICAL_WEIGHT = 0.25

Similarity = Sequence[float]
"""How near in meaning a request is to each document."""
Terms = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class Document:
    name: str
    text: str
    parameters: str = ""
    examples: tuple[str, ...] = ()

    @classmethod
    def of(cls, definition: Json, examples: Iterable[str] = ()) -> Self:
        text = " ".join(str(definition.get(part) or "") for part in ("title", "description")).strip()
        parameters = " ".join(parameters_of(definition["inputSchema"]))
        cut = [part[:MAX_TEXT_CHARACTERS] for part in (text, parameters, *examples)]
        return cls(definition["name"], cut[0], cut[1], tuple(cut[2:]))


def _stems(text: str) -> Iterable[str]:
    return map(stem_of, words_of(text))


def _fragments(text: str) -> Iterable[str]:
    return (fragment for word in words_of(text) for fragment in fragments_of(word))


class _Index:
    def __init__(self, documents: Sequence[Document], terms: Terms) -> None:
        self._terms = terms
        self._postings: dict[str, tuple[array[int], array[float]]] = defaultdict(lambda: (array("I"), array("f")))
        lengths = []
        for number, document in enumerate(documents):
            counts = self._counts(document)
            lengths.append(sum(counts.values()))
            for term, count in counts.items():
                numbers, weights = self._postings[term]
                numbers.append(number)
                weights.append(count)
        usual = sum(lengths) / len(lengths) if any(lengths) else 1
        self._damping = [_SATURATION * (1 - _LENGTH_NORM + _LENGTH_NORM * length / usual) for length in lengths]

    def _counts(self, document: Document) -> dict[str, float]:
        counts: dict[str, float] = defaultdict(float)
        for term, count in Counter(self._terms(f"{document.name} {document.text}")).items():
            counts[term] += count * _OWN_WORD
        for text, weight in [
            (document.parameters, _PARAMETER_WORD),
            *((it, _EXAMPLE_WORD) for it in document.examples),
        ]:
            for term in set(self._terms(text)):
                counts[term] += weight
        return counts

    def scores(self, request: str) -> list[float]:
        damping = self._damping
        scores = [0.0] * len(damping)
        for term in dict.fromkeys(self._terms(request)):
            numbers, counts = self._postings.get(term, ((), ()))
            rarity = math.log(1 + (len(damping) - len(numbers) + 0.5) / (len(numbers) + 0.5))
            for number, count in zip(numbers, counts, strict=True):
                scores[number] += rarity * count / (count + damping[number])
        return scores


class Ranker:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents = documents
        self._stems, self._fragments = _Index(documents, _stems), _Index(documents, _fragments)
        self._by_name = {document.name.casefold(): number for number, document in enumerate(documents)}

    def rank(self, request: str, limit: int, similarity: Similarity | None = None) -> list[int]:
        """The positions of the best documents, best first. By words alone, one that shares none is left out."""
        request = request[:MAX_TEXT_CHARACTERS]
        fragments = self._fragments.scores(request)
        scores = _mixed(self._stems.scores(request), fragments, _FRAGMENT_WEIGHT)
        candidates: Iterable[int] = (number for number, score in enumerate(fragments) if score)
        if similarity:
            scores, candidates = _mixed(similarity, scores, _LEXICAL_WEIGHT), range(len(scores))
        if (named := self._by_name.get(request.strip().casefold())) is not None:
            scores[named] = math.inf
        return heapq.nlargest(limit, candidates, key=scores.__getitem__)


def _mixed(main: Sequence[float], other: Sequence[float], weight: float) -> list[float]:
    return [one + weight * two for one, two in zip(_standard(main), _standard(other), strict=True)]


def _standard(scores: Sequence[float]) -> list[float]:
    """In standard deviations from the mean, so that scores of different kinds can be added."""
    mean = sum(scores) / (len(scores) or 1)
    spread = math.sqrt(sum((score - mean) ** 2 for score in scores) / (len(scores) or 1)) or 1
    return [(score - mean) / spread for score in scores]
