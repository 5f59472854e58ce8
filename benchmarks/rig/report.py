"""The figures of a run, as Markdown tables and a verdict."""

from dataclasses import dataclass
from statistics import median

from benchmarks.rig.cases import Case


@dataclass(frozen=True)
class Round:
    calls_per_second: float
    call_ms: float
    cpu_ms: float
    memory_mb: float


@dataclass(frozen=True)
class Figures:
    name: str
    rounds: dict[Case, list[Round]]
    list_ms: float
    start_seconds: float

    def median(self, case: Case, of: str) -> float:
        return float(median(getattr(each, of) for each in self.rounds[case]))

    def ratio(self, rival: "Figures", case: Case, of: str) -> float:
        """Compares within each round, so that a busy moment on the machine weighs on both sides."""
        pairs = zip(self.rounds[case], rival.rounds[case], strict=True)
        return float(median(getattr(ours, of) / getattr(theirs, of) for ours, theirs in pairs))

    @property
    def memory_mb(self) -> float:
        return max(self.median(case, "memory_mb") for case in self.rounds)


def tables(rival: Figures, ours: list[Figures]) -> str:
    calls = [("", "calls/s", "× FastMCP", "one call, ms", "× FastMCP", "CPU-ms a call", "memory, MB")]
    for case in rival.rounds:
        for it in (rival, *ours):
            calls.append(
                (
                    f"{case.name}: {it.name}",
                    f"{it.median(case, 'calls_per_second'):,.1f}",
                    "" if it is rival else f"{it.ratio(rival, case, 'calls_per_second'):.2f}",
                    f"{it.median(case, 'call_ms'):.2f}",
                    "" if it is rival else f"{it.ratio(rival, case, 'call_ms'):.2f}",
                    f"{it.median(case, 'cpu_ms'):.2f}",
                    f"{it.median(case, 'memory_mb'):.0f}",
                )
            )
    others = [(it.name, f"{it.list_ms:.2f}", f"{it.start_seconds:.1f}") for it in (rival, *ours)]
    return f"{_table(calls)}\n\n{_table([('', 'tools/list, ms', 'start, s'), *others])}"


def _table(rows: list[tuple[str, ...]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def shortfalls(rival: Figures, ours: list[Figures]) -> list[str]:
    missed = []
    for it in ours:
        column = "PostgreSQL" in it.name
        at_least = {"speed of tools/list, as a multiple of FastMCP's": (rival.list_ms / it.list_ms, 20.0)}
        at_most = {
            "most memory, as a multiple of FastMCP's": (it.memory_mb / rival.memory_mb, 1.5),
            "seconds to start": (it.start_seconds, 3.0),
        }
        for case in it.rounds:
            if case.at_least:
                what = f"{case.name}: calls per second, as a multiple of FastMCP's"
                at_least[what] = (it.ratio(rival, case, "calls_per_second"), case.at_least[column])
            if case.one_call_at_most:
                what = f"{case.name}: time of one call, as a multiple of FastMCP's"
                at_most[what] = (it.ratio(rival, case, "call_ms"), case.one_call_at_most[column])
        failed = [(what, *pair) for what, pair in at_least.items() if pair[0] < pair[1]]
        failed += [(what, *pair) for what, pair in at_most.items() if pair[0] > pair[1]]
        missed += [f"{it.name}: {what}: {value:.2f}; the target is {target:g}." for what, value, target in failed]
    return missed
