"""The figures of a run, as a Markdown table and a verdict."""

from dataclasses import dataclass
from statistics import median

CONNECTIONS = 16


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

    def ratio(self, rival: "Figures", of: str = "calls_per_second") -> float:
        """Compares within each round, so that a busy moment on the machine weighs on both sides."""
        pairs = zip(self.rounds, rival.rounds, strict=True)
        return median(getattr(ours, of) / getattr(theirs, of) for ours, theirs in pairs)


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
    missed = []
    for it in ours:
        at_least = {
            "calls per second, as a multiple of FastMCP's": (it.ratio(rival), 1.5 if "PostgreSQL" in it.name else 2),
            "speed of one call, as a multiple of FastMCP's": (rival.ratio(it, "call_ms"), 1),
            "speed of tools/list, as a multiple of FastMCP's": (rival.ratio(it, "list_ms"), 20),
        }
        at_most = {
            "memory, as a multiple of FastMCP's": (it.memory_mb / rival.memory_mb, 1.5),
            "seconds to start": (it.start_seconds, 3),
        }
        failed = [(what, *pair) for what, pair in at_least.items() if pair[0] < pair[1]]
        failed += [(what, *pair) for what, pair in at_most.items() if pair[0] > pair[1]]
        missed += [f"{it.name}: {what}: {value:.2f}; the target is {target}." for what, value, target in failed]
    return missed
