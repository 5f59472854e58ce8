"""Precision and recall of the look-alike score, against the model-labelled pairs in data/look_alikes.yaml.

pip download --no-deps --dest wheels $(python -m benchmarks.look_alikes --requirements)
python -m benchmarks.look_alikes CATALOGS wheels [--part set_aside | --fit]
"""

import argparse
import ast
import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import yaml

from registry.policy.quality.lint.likeness import WEIGHTS, likeness_of, profiles_of, terms_of
from registry.policy.quality.lint.look_alikes import alike_pairs, mentions
from registry.policy.quality.lint.subject import Subject
from registry.policy.tools.definitions import mend

LABELS = yaml.safe_load((Path(__file__).parent / "data/look_alikes.yaml").read_text(encoding="utf-8"))
Pairs = set[frozenset[str]]
_RIDGE, _STEPS = 0.3, 12


def tools_in(wheel: Path) -> Iterator[dict[str, Any]]:
    """Its functions under `@….tool`. Nothing in it is run, so there are no hints and no parameter types."""
    modules = []
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            with suppress(SyntaxError):  # Written for a later Python. `labelled` fails if a tool goes missing.
                modules += [ast.parse(archive.read(name))] if name.endswith(".py") else []
    for node in (node for module in modules for node in ast.walk(module)):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in node.decorator_list:
            if getattr(getattr(decorator, "func", decorator), "attr", "") == "tool":
                given = {it.arg: getattr(it.value, "value", None) for it in getattr(decorator, "keywords", ())}
                first = [getattr(it, "value", None) for it in getattr(decorator, "args", ())]
                parameters = [it.arg for it in node.args.args + node.args.kwonlyargs if it.arg not in ("self", "ctx")]
                yield {
                    "name": given.get("name") or next(iter(first), node.name),
                    "description": given.get("description") or ast.get_docstring(node) or "",
                    "inputSchema": {"type": "object", "properties": {name: {} for name in parameters}},
                }


def subjects_of(name: str, labels: dict[str, Any], catalogs: Path, wheels: Path) -> list[Subject]:
    if "wheel" in labels:
        tools = list(tools_in(wheels / f"{labels['wheel']}-py3-none-any.whl"))
    else:
        tools = json.loads((catalogs / f"{name}.json").read_text(encoding="utf-8"))["tools"]
    return list({it["name"]: Subject(it["name"], mend(it), it["name"]) for it in tools}.values())


def labelled(lines: Sequence[str], subjects: Sequence[Subject]) -> Pairs:
    by_name, pairs = {it.name: it for it in subjects}, list[tuple[str, str]]()
    for line in lines:
        first, *rest = line.replace(">", "").split()
        pairs += [(first, other) for other in rest] if ">" in line else combinations([first, *rest], 2)
    both = ((by_name[one], by_name[other]) for one, other in pairs)
    return {frozenset({a.name, b.name}) for a, b in both if not (mentions(a, b) or mentions(b, a))}


def found_in(subjects: Sequence[Subject]) -> Pairs:
    return {frozenset({it.one.name, it.other.name}) for it in alike_pairs(subjects, lambda *_: True, {})}


def examples_in(subjects: Sequence[Subject], wanted: Pairs) -> list[tuple[float, ...]]:
    """For each pair that is not settled, the terms of its score and then its label."""
    return [
        (*terms_of(likeness_of(a, b)), frozenset({a.subject.name, b.subject.name}) in wanted)
        for a, b in combinations(profiles_of(subjects), 2)
        if not (mentions(a.subject, b.subject) or mentions(b.subject, a.subject))
    ]


def fitted(catalogs: Iterable[Sequence[tuple[float, ...]]]) -> dict[str, float]:
    """Logistic regression, by Newton's method."""
    rows = np.array([row for examples in catalogs for row in examples], dtype=float)
    terms, labels, weights = rows[:, :-1], rows[:, -1], np.zeros(len(WEIGHTS))
    for _ in range(_STEPS):
        chances = 1 / (1 + np.exp(-terms @ weights))
        curvature = (terms.T * (chances * (1 - chances))) @ terms + _RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, terms.T @ (labels - chances) - _RIDGE * weights)
    return dict(zip(WEIGHTS, weights.round(1).tolist(), strict=True))


def _line(name: str, counts: Counter[str]) -> str:
    shares = (f"{counts['right'] / counts[of]:.2f}" if counts[of] else "-" for of in ("found", "labelled"))
    figures = " | ".join([*(str(counts[it]) for it in ("tools", "labelled", "found", "right")), *shares])
    return f"| {name} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalogs", type=Path, nargs="?", default=Path("../shared/data/catalogs"))
    parser.add_argument("wheels", type=Path, nargs="?", default=Path("wheels"))
    measure = parser.add_mutually_exclusive_group()
    measure.add_argument("--part", choices=list(LABELS), default="tuning")
    measure.add_argument(
        "--fit", action="store_true", help="fit the weights, and judge each catalog by a fit without it"
    )
    parser.add_argument("--requirements", action="store_true", help="list the packages that hold further catalogs")
    asked = parser.parse_args()
    if asked.requirements:
        print(*(it["wheel"].replace("-", "==") for part in LABELS.values() for it in part.values() if "wheel" in it))
        return
    part, examples = LABELS[asked.part], {}
    catalogs = {name: subjects_of(name, labels, asked.catalogs, asked.wheels) for name, labels in part.items()}
    truth = {name: labelled(part[name]["pairs"], subjects) for name, subjects in catalogs.items()}
    if asked.fit:
        examples = {name: examples_in(subjects, truth[name]) for name, subjects in catalogs.items()}
        print(f"WEIGHTS = {json.dumps(fitted(examples.values()))}\n")
    print("| Catalog | Tools | Labelled | Found | Right | Precision | Recall |\n|---|---|---|---|---|---|---|")
    total = Counter[str]()
    for name, subjects in catalogs.items():
        with patch.dict(WEIGHTS, fitted(it for other, it in examples.items() if other != name) if asked.fit else {}):
            wanted, found = truth[name], found_in(subjects)
        counts = Counter(tools=len(subjects), labelled=len(wanted), found=len(found), right=len(wanted & found))
        print(_line(f"{name} ({part[name].get('language', 'English')})", counts))
        total += counts
    print(_line("All", total))


if __name__ == "__main__":
    main()
