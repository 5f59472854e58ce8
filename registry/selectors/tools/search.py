"""Finds tools for a request, with embeddings once their model has been fetched."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache

from registry.policy.quality.ranking import Document, Ranker, Similarity
from registry.policy.tools.served import ServedTool
from registry.selectors.quality import embedding_model

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 5
"""Embedding thousands of tools takes a minute. Until it is done, a search goes by words alone."""
_building, _embedding = threading.Lock(), threading.Lock()


class Finder:
    def __init__(self, documents: Sequence[Document], *, embeddings: bool) -> None:
        self._ranker = Ranker(documents)
        self._similarity: Future[Similarity | None] = Future()
        if embeddings and documents:
            threading.Thread(target=self._embed, daemon=True).start()
        else:
            self._similarity.set_result(None)

    def _embed(self) -> None:
        try:
            from registry.selectors.quality.embeddings import similarity_to

            with _embedding:
                self._similarity.set_result(similarity_to(self._ranker.documents, embedding_model.model_folder()))
        except Exception as error:
            logger.error("The embedding model cannot be used; run `toolweir embeddings fetch` again. %s", error)
            self._similarity.set_result(None)

    @property
    def method(self) -> str:
        """Waits for the embeddings, so that every later answer comes from the method named."""
        return "BM25 and embeddings" if self._similarity.result() else "BM25"

    def find(self, request: str, limit: int) -> list[str]:
        """Names, best first."""
        try:
            similarity = self._similarity.result(_PATIENCE_SECONDS)
        except TimeoutError:
            similarity = None
        return [self._ranker.documents[number].name for number in self._ranker.rank(request, limit, similarity)]


def finder_for(tools: tuple[ServedTool, ...]) -> Finder:
    """Built from these tools alone, so that a hidden one cannot even sway the order."""
    with _building:
        return _finder(tools, embedding_model.is_available())


@lru_cache(maxsize=64)
def _finder(tools: tuple[ServedTool, ...], embeddings: bool) -> Finder:
    return Finder(
        [Document.of(served.definition, served.tool.policy.examples) for served in tools], embeddings=embeddings
    )
