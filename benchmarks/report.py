"""The figures of a run, as a Markdown table and a verdict."""

from dataclasses import dataclass
from statistics import median

CONNECTIONS = 16
REQUIRED_RATIO = 2


@dataclass(frozen=True)
class Round:
    calls_per_second: float
    call_ms: float
    list_ms: float


@dataclass(frozen=True)
class Figures:
    name: str
    rounds: list[Round]
    memory_mb: float
    start_seconds: float

    def ratio(self, rival: "Figures") -> float:
        """Compares within each round, so that a busy moment on the machine weighs on both sides."""
        pairs = zip(self.rounds, rival.rounds, strict=True)
        return median(ours.calls_per_second / theirs.calls_per_second for ours, theirs in pairs)


def table(everyone: list[Figures], rival: Figures) -> str:
    head = (f"calls/s at {CONNECTIONS}", "range", "× FastMCP", "call at 1, ms", "tools/list, ms", "memory, MB")
    rows = [("", *head, "start, s")]
    for figures in everyone:
        rates = [each.calls_per_second for each in figures.rounds]
        rows.append(
            (
                figures.name,
                f"{median(rates):,.0f}",
                f"{min(rates):,.0f}–{max(rates):,.0f}",
                f"{figures.ratio(rival):.2f}",
                f"{median(each.call_ms for each in figures.rounds):.2f}",
                f"{median(each.list_ms for each in figures.rounds):.2f}",
                f"{figures.memory_mb:.0f}",
                f"{figures.start_seconds:.1f}",
            )
        )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def shortfalls(ours: list[Figures], rival: Figures) -> list[str]:
    return [
        f"{figures.name} served {figures.ratio(rival):.2f} times FastMCP's calls, short of {REQUIRED_RATIO}."
        for figures in ours
        if figures.ratio(rival) < REQUIRED_RATIO
    ]
