"""Top-1 of the ranker on the same requests in English, Chinese and Russian: python -m benchmarks.languages [DATA]

The tools and their examples stay in English. It uses the embeddings that the server would.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

from registry.policy.quality.ranking import Document
from registry.selectors.quality.embeddings.sources import Source, chosen_source
from registry.selectors.tools.search import Finder

TRANSLATIONS = Path(__file__).parent / "data/translations.csv"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def measure(data: Path, source: Source | None) -> dict[str, tuple[str, float, float]]:
    """By language: the method, top-1 and top-5."""
    examples, originals = defaultdict(list), _rows(data / "dev.csv")
    for row in _rows(data / "examples.csv"):
        examples[row["tool"]].append(row["request"])
    tools = json.loads((data / "tools.json").read_text(encoding="utf-8"))["tools"]
    finder = Finder([Document.of(it, examples[it["name"]]) for it in tools], source)
    cases = [row | originals[int(row["row"])] for row in _rows(TRANSLATIONS)]
    results = {}
    for language, column in {"English": "request", "Chinese": "Chinese", "Russian": "Russian"}.items():
        method, picks = finder.rank_cases([case[column] for case in cases], 5)
        top1, top5 = (
            sum(case["tool"] in names[:top] for case, names in zip(cases, picks, strict=True)) / len(cases)
            for top in (1, 5)
        )
        results[language] = method, top1, top5
    return results


if __name__ == "__main__":
    from django.conf import settings

    settings.configure(ALLOWED_UPSTREAMS=[], LISTENS_ON_LOOPBACK=True)
    folder = Path(sys.argv[1] if sys.argv[1:] else "../shared/data/selection")
    for language, (method, top1, top5) in measure(folder, chosen_source()).items():
        print(f"{language}: top-1 {top1:.1%}, top-5 {top5:.1%}, by {method}.")
