"""What a server uses, summed over its process and all that descend from it. It reads Linux's /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path


def _tree(pid: int) -> dict[int, list[str]]:
    """The fields of each one's `stat`, from its state on."""
    everyone = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            everyone[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    family = [pid]
    for parent in family:
        family += [child for child, fields in everyone.items() if int(fields[1]) == parent]
    return {member: everyone[member] for member in family}


def cpu_seconds(pid: int) -> float:
    """Children that have ended count too."""
    return sum(int(ticks) for fields in _tree(pid).values() for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid: int) -> float:
    """Proportional set size, in which a page that processes share counts once."""
    kilobytes = 0
    for member in _tree(pid):
        with suppress(OSError):
            rollup = Path(f"/proc/{member}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return kilobytes / 1024
