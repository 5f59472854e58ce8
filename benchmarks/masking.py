"""How fast masks and the log's redaction read, and how that grows: python -m benchmarks.masking

Times are CPU times. Each text is read at two sizes, so a growth of 4 is linear and 16 is quadratic.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import django

from registry.policy.masks.mask import mask_of
from registry.policy.rules.entry import MaskKind
from registry.policy.text.redaction import redact_text

SIZE = 2_000_000
HOSTILE = (
    *("a", "1", "1 ", "1.", "a@", "a.", "f:", '"\\', ' "\\n"', "://a", "eyJa", "+1 ", "password=", "token: a ("),
    *('"token":{', "phone: 1", "-----BEGIN PRIVATE KEY-----", "4111111111111112 ", "AB12 ", "salary: ", "a,password\n"),
    *('{"columns":["password"],"rows":[["abc12345"]]}', "password: |\n", '<salary a="b">'),
)


def rows(chance: random.Random, *, personal: bool) -> str:
    return json.dumps(
        [
            {
                "id": chance.getrandbits(40),
                "key": f"SAMPLE-{number}",
                "title": "Rotate the token of the sample service",
                "body": "The key is in the vault.\nAsk the team that owns it, and note the date here. " * 3,
                "updated": f"2025-03-{number % 28 + 1:02}T10:00:00Z",
                "owner": f"sample{number}@example.com" if personal else f"sample{number}",
            }
            for number in range(SIZE // 300)
        ]
    )


def texts() -> dict[str, Callable[[int], str]]:
    chance = random.Random(1)
    source = "".join(path.read_text() for path in sorted(Path(django.__file__).parent.rglob("*.py")))
    usual = {
        "Django's source": source,
        "uv.lock": (Path(__file__).parents[1] / "uv.lock").read_text(),
        "JSON rows": rows(chance, personal=False),
        "JSON rows, an email in each": rows(chance, personal=True),
        "CSV, an email and a phone in each row": "id,name,email,phone\n"
        + "".join(f"{it},Sample {it},sample{it}@example.com,+44 20 7946 0{it % 1000:03}\n" for it in range(40_000)),
    }
    usual |= {name: text[len(text) // 2 :][: SIZE // 4] for name, text in usual.items() if name.startswith("Django")}
    units = usual | {f"hostile: {unit!r} repeated": unit for unit in HOSTILE}
    return {name: lambda size, unit=unit: (unit * (size // len(unit) + 1))[:size] for name, unit in units.items()}


def seconds(work: Callable[[dict[str, Any]], object], text: str) -> float:
    start = time.process_time()
    work({"content": [{"type": "text", "text": text}]})
    return time.process_time() - start


def main() -> None:
    mask = mask_of(frozenset(get_args(MaskKind)), frozenset(), frozenset({"salary"}))
    works = (lambda result: mask.message(result, Counter()), lambda result: redact_text(result["content"][0]["text"]))
    print("| Text | Masks, MB/s | Growth | Log, MB/s | Growth |\n|---|--:|--:|--:|--:|")
    for name, text_of in texts().items():
        size, cells = SIZE // 5 if name.startswith("hostile") else SIZE, []
        for work in works:
            seconds(work, text_of(size // 4))  # RE2 builds its automaton as it reads.
            small, large = seconds(work, text_of(size // 4)), seconds(work, text_of(size))
            cells += [f"{size / 1e6 / large:.1f}", f"{large / small:.1f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
