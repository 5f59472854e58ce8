"""Finds tools for a request: by its words, and by its meaning where there is a source of embeddings."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from registry.policy.config.snapshot import Snapshot
from registry.policy.masks.mask import CannotMask
from registry.policy.quality.ranking import MAX_TEXT_CHARACTERS, Document, Ranker, Similarity
from registry.policy.quality.suggestions import widest_mask
from registry.policy.tools.served import ServedTool
from registry.selectors.quality.embeddings.sources import NO_EXTRA, Endpoint, Source, Unusable, chosen_source, has_extra

if TYPE_CHECKING:
    from registry.selectors.quality.embeddings.similarity import Meanings

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_TRIES = 30
_PATIENCE_SECONDS = 5
"""Embedding thousands of tools takes minutes. Until it is done, a search goes by words alone."""
_CASES_AT_ONCE = 64
_building, _embedding = threading.Lock(), threading.Lock()


class Found(NamedTuple):
    names: list[str]
    """Best first."""
    fell_back: bool
    """Embeddings are set up, and could not be had for this search."""


def _reason_for(error: Exception) -> str:
    if isinstance(error, Unusable):
        return str(error)
    return f"The model cannot be loaded ({error!r:.200}). Check its folder, or run `toolweir embeddings fetch` again."


class Finder:
    def __init__(self, documents: Sequence[Document], source: Source | None) -> None:
        self._ranker, self._source = Ranker(documents), source if documents else None
        self._meanings: Future[Meanings] | None = None
        self._lock, self._problem, self._resting_until = threading.Lock(), "", 0.0

    def _prepared(self, source: Source, patience: float | None) -> "Meanings":
        """Raises at once for a while after a failure, so that an endpoint that is down delays few searches."""
        with self._lock:
            if time.monotonic() < self._resting_until:
                raise Unusable(self._problem)
            meanings = self._meanings
            if meanings is None or (meanings.done() and meanings.exception()):
                meanings = self._meanings = Future()
                threading.Thread(target=self._embed, args=(source, meanings), daemon=True).start()
        return meanings.result(patience)

    def _embed(self, source: Source, meanings: "Future[Meanings]") -> None:
        try:
            if not has_extra():
                raise Unusable(NO_EXTRA)
            from registry.selectors.quality.embeddings.similarity import Meanings

            with _embedding:
                meanings.set_result(Meanings(self._ranker.documents, source))
        except Exception as error:
            self._failed(error)
            meanings.set_exception(error)

    def _failed(self, error: Exception) -> None:
        if time.monotonic() >= self._resting_until:
            self._problem, self._resting_until = _reason_for(error), time.monotonic() + SECONDS_BETWEEN_TRIES
            logger.error("Tools are ranked by their words alone. %s", self._problem)

    def _names(self, request: str, limit: int, similarity: Similarity | None = None) -> list[str]:
        return [self._ranker.documents[number].name for number in self._ranker.rank(request, limit, similarity)]

    def find(self, query: str, limit: int, policy: Snapshot | None = None) -> Found:
        """An endpoint is somebody else's, so it is sent the query under every kind of mask, and those of `policy`."""
        similarity = None
        if self._source:
            try:
                is_sent = isinstance(self._source.general, Endpoint)
                asked = widest_mask(policy or Snapshot()).message(query, Counter()) if is_sent else query
                similarity = self._prepared(self._source, _PATIENCE_SECONDS).of_query(asked[:MAX_TEXT_CHARACTERS])
            except (TimeoutError, CannotMask):
                pass
            except Exception as error:
                self._failed(error)
        return Found(self._names(query, limit, similarity), fell_back=bool(self._source) and similarity is None)

    @property
    def problem(self) -> str:
        """Why the embeddings last failed, if they ever did."""
        return self._problem

    def rank_cases(
        self, requests: Sequence[str], limit: int, on_progress: Callable[[], None] = lambda: None
    ) -> tuple[str, list[tuple[str, ...]]]:
        """The method, and each request's names. It waits for the embeddings, and all are ranked by the one method."""
        picks, method = list[tuple[str, ...]](), "BM25"
        for start in range(0, len(requests) if self._source else 0, _CASES_AT_ONCE):
            batch = [request[:MAX_TEXT_CHARACTERS] for request in requests[start : start + _CASES_AT_ONCE]]
            try:
                assert self._source
                similarities = self._prepared(self._source, None).of_cases(batch)
            except Exception as error:
                picks = [tuple(self._names(request, limit)) for request in requests[:start]]
                method = f"BM25 alone, as embeddings failed: {_reason_for(error).removesuffix('.')}"
                break
            for request, similarity in zip(batch, similarities, strict=True):
                picks.append(tuple(self._names(request, limit, similarity)))
                on_progress()
            method = "BM25 and embeddings"
        for request in requests[len(picks) :]:
            picks.append(tuple(self._names(request, limit)))
            on_progress()
        return method, picks


def finder_for(tools: tuple[ServedTool, ...]) -> Finder:
    """Built from these tools alone, so that a hidden one cannot even sway the order."""
    with _building:
        return _finder(tools, chosen_source())


@lru_cache(maxsize=64)
def _finder(tools: tuple[ServedTool, ...], source: Source | None) -> Finder:
    return Finder([Document.of(served.definition, served.tool.policy.examples) for served in tools], source)
