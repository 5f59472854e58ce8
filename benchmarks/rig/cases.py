"""What is measured, and the targets for each case."""

from dataclasses import dataclass

from benchmarks.rig.payloads import SHAPES


@dataclass(frozen=True)
class Case:
    name: str
    at_least: tuple[float, float] | None = None
    """Calls per second as a multiple of FastMCP's, on SQLite and on PostgreSQL."""
    one_call_at_most: tuple[float, float] | None = None
    """The time of a lone call, likewise."""
    result: str = ""
    """A shape and a size in bytes, such as "rows 2000". Without it, the tool echoes its query."""
    argument_bytes: int = 0
    one_tool: bool = False
    agents: int = 1
    connections: int = 16


AGENTS = 200
_SMALL = (5, 3)
_SIZES = {"2kb": (2_000, None), "20kb": (20_000, (2, 1.5)), "200kb": (200_000, (1, 1)), "2mb": (2_000_000, (1, 1))}
ECHO = Case("echo", _SMALL, one_call_at_most=(0.7, 1))
CASES = [
    ECHO,
    Case("one-tool", _SMALL, one_call_at_most=(0.7, 1), one_tool=True),
    Case("agents", _SMALL, agents=AGENTS, connections=AGENTS),
    *(
        Case(f"{shape}-{label}", target, result=f"{shape} {size}", connections=4 if size > 1_000_000 else 16)
        for label, (size, target) in _SIZES.items()
        for shape in SHAPES
    ),
    Case("argument", argument_bytes=100_000),
]


def chosen(names: tuple[str, ...]) -> list[Case]:
    """Each name is a case's own, or one half of it: "rows" and "2mb" each choose several."""
    known = {name: [it for it in CASES if name in (it.name, *it.name.split("-"))] for name in names}
    if unknown := [name for name, cases in known.items() if not cases]:
        raise ValueError(f"There is no case {unknown[0]!r}. The cases are {', '.join(it.name for it in CASES)}.")
    return [case for case in CASES if not names or any(case in cases for cases in known.values())]
