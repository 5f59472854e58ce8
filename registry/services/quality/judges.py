"""Who picks a tool for a request: the local ranker, as a proxy for a model, or a real model. No database is used."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing

from registry.outside.language_model import MOST_TOOLS, LanguageModel, ModelEndpoint
from registry.policy.quality.ranking import Document
from registry.policy.quality.selection import TOP
from registry.policy.text.jsontext import Json
from registry.selectors.quality.embeddings.sources import chosen_source
from registry.selectors.tools.search import Finder

_AT_ONCE = 4
Picks = list[tuple[str, ...]]


def judge(
    definitions: Sequence[Json],
    examples: Mapping[str, Sequence[str]],
    requests: Sequence[str],
    *,
    model: ModelEndpoint | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> tuple[str, Picks]:
    """The method, and for each request the names picked. `examples` are by name, and a model never sees them."""
    documents = [Document.of(it, examples.get(it["name"], ())) for it in definitions]
    needs_ranker = model is None or len(definitions) > MOST_TOOLS
    finder = Finder(documents if needs_ranker else [], chosen_source())
    if model is None:
        return finder.rank_cases(requests, TOP, on_progress)
    picks: Picks = []

    def offered(request: str) -> Sequence[Json]:
        if not needs_ranker:
            return definitions
        nearest = set(finder.rank_cases([request], MOST_TOOLS)[1][0])
        return [it for it in definitions if it["name"] in nearest] or definitions[:MOST_TOOLS]

    for start in range(0, len(requests), _AT_ONCE):
        batch = requests[start : start + _AT_ONCE]
        for name in asyncio.run(_ask(model, [(request, offered(request)) for request in batch])):
            picks.append((name,) if name else ())
            on_progress()
    return model.name + (f", among the ranker's nearest {MOST_TOOLS} tools" if needs_ranker else ""), picks


async def _ask(endpoint: ModelEndpoint, questions: list[tuple[str, Sequence[Json]]]) -> list[str | None]:
    async with aclosing(LanguageModel(endpoint)) as model:
        asked = [asyncio.ensure_future(model.pick(*it) if it[1] else asyncio.sleep(0)) for it in questions]
        try:
            return await asyncio.gather(*asked)
        finally:
            for task in asked:
                task.cancel()
            await asyncio.gather(*asked, return_exceptions=True)
