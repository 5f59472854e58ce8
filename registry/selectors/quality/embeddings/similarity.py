"""How near in meaning a request is to each tool."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from registry.policy.quality.ranking import Document
from registry.policy.text.jsontext import storable
from registry.policy.text.words import words_of
from registry.selectors.quality.embeddings import cache
from registry.selectors.quality.embeddings.bert import Matrix
from registry.selectors.quality.embeddings.encoders import Encoder, EndpointEncoder, folder_encoder
from registry.selectors.quality.embeddings.sources import Source, Unusable

_OWN_WORDS = 2
"""A tool's own words count twice beside each example."""
_IN_ENGLISH = 0.8
_TOOLS_SAMPLED = 200


def _unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled.astype(np.float32)


def _vectors(encoder: Encoder, texts: Sequence[str]) -> Matrix:
    found = cache.cached(encoder.identity, dict.fromkeys(texts))
    missing = [text for text in dict.fromkeys(texts) if text not in found]
    for start in range(0, len(missing), encoder.batch):
        batch = missing[start : start + encoder.batch]
        made = {text: it.tobytes() for text, it in zip(batch, _unit(encoder([*map(storable, batch)])), strict=True)}
        cache.keep(encoder.identity, made)
        found |= made
    _check_sizes({len(it) for it in found.values()})
    return np.stack([np.frombuffer(found[text], np.float32) for text in texts])


def _check_sizes(sizes: set[int]) -> None:
    if len(sizes) > 1:
        raise Unusable(f"The model gives vectors of another size than it did. Delete {cache.cache_file()}.")


def _texts_of(document: Document) -> list[str]:
    return [f"{' '.join(words_of(document.name))}: {document.text}", *document.examples]


class _Space:
    """The tools as one model sees them."""

    def __init__(self, encoder: Encoder, documents: Sequence[Document]) -> None:
        self.encoder = encoder
        texts = [_texts_of(document) for document in documents]
        vectors = _vectors(encoder, [text for own in texts for text in own])
        starts = np.cumsum([0, *map(len, texts[:-1])])
        vectors[starts] *= _OWN_WORDS
        self._centres = _unit(np.add.reduceat(vectors, starts))

    def scores(self, vector: Matrix) -> list[float]:
        _check_sizes({len(vector), self._centres.shape[1]})
        return list((self._centres @ vector).tolist())


class Meanings:
    def __init__(self, documents: Sequence[Document], source: Source) -> None:
        general = source.general
        self._spaces = dict[Encoder, _Space]()
        self._general = folder_encoder(general) if isinstance(general, Path) else EndpointEncoder(general)
        self._english = folder_encoder(source.english) if source.english else None
        if english := self._english:
            sample = documents[:: len(documents) // _TOOLS_SAMPLED + 1]
            if sum(english.knows(storable(_texts_of(it)[0])) for it in sample) < _IN_ENGLISH * len(sample):
                self._english = None
        for encoder in filter(None, (self._english, self._general)):
            self._spaces[encoder] = _Space(encoder, documents)

    def _space_for(self, request: str) -> _Space:
        return self._spaces[self._english if self._english and self._english.knows(request) else self._general]

    def of_query(self, query: str) -> list[float]:
        """What agents ask is not kept."""
        space = self._space_for(query := storable(query))
        return space.scores(_unit(space.encoder([query]))[0])

    def of_cases(self, requests: Sequence[str]) -> Sequence[list[float]]:
        """Cases are judged again and again, so they go through the cache."""
        spaces = {request: self._space_for(storable(request)) for request in requests}
        scores: dict[str, list[float]] = {}
        for space in self._spaces.values():
            if own := [request for request, it in spaces.items() if it is space]:
                scores |= dict(zip(own, map(space.scores, _vectors(space.encoder, own)), strict=True))
        return [scores[request] for request in requests]
