"""The recorded releases, and what counts as a loss. An addition never does."""

import gzip
import json
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from tests.compatibility.world import HERE

RELEASES = sorted(path.name for path in (HERE / "releases").iterdir())

EXCUSED = {
    "rows/registry.state/*_version": "They are drawn anew to tell processes of a change.",
    "rows/auth.permission/*": "Django's own, and unused.",
    "rows/contenttypes.contenttype/*": "Django's own, and unused.",
    **dict.fromkeys(
        [
            f"{place}/*/{name}"
            for place in ("rows/registry.session", "rest/sessions", "rows/registry.usage", "rest/usage")
            for name in ("call_count", "error_count", "calls", "result_tokens", "duration_ms")
        ],
        "The gateway's own calls were counted as the agents'. See tests/sessions/test_figures.py.",
    ),
    "rest/*/tokens": "Counted from what is served, of which the gateway's own tools may grow.",
    "rest/*/core_tokens": "Likewise.",
    "rest/roles/*/tool_count": "Likewise.",
    "rest/runs/*/remaining/seconds": "The clock goes on.",
    "rest/runs/*/used/seconds": "Likewise.",
    "rest/upstreams/*ed_at": "A server that starts looks at its upstreams again.",
    "*/upstreams/*/resources/0": "`true` was stored as a pattern by mistake. See tests/config/test_switches.py.",
    **dict.fromkeys(
        [
            "rest POST rewrites/ 200.tool",
            "rest POST runs/{}/*/ 200.changes*",
            *(f"rest POST tools/{{}}/try/ body.{name}" for name in ("picked*", "request", "tool")),
        ],
        "These never existed: the schema described another shape of the same name here.",
    ),
    "tools/*/toolweir_*/*description": "The wording of the gateway's own tools is ours to improve.",
}
"""Where today's value may differ from the release's, and why: a corrected result, or a migration with its own test."""


def recorded(release, name):
    return gzip.decompress((HERE / "releases" / release / f"{name}.gz").read_bytes()).decode()


def is_excused(place):
    return any(fnmatchcase(place, pattern) for pattern in EXCUSED)


def losses(old, new, at, *, values=True):
    """What `new` lacks of `old`, or with `values` also holds differently."""
    if is_excused(at):
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        gone = object()
        return [it for key in old for it in losses(old[key], new.get(key, gone), f"{at}/{key}", values=values)]
    if type(new) is object:
        return [f"{at} is gone"]
    if isinstance(old, list) and isinstance(new, list) and not values:
        return losses(old[0], new[0], f"{at}/0", values=False) if old and new else []
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return losses(dict(enumerate(old)), dict(enumerate(new)), at)
    return [f"{at} was {old!r:.300} and is {new!r:.300}"] if values and old != new else []


def lost_rows(old_backup, new_backup):
    """Rows are matched by the release's primary key, which is its first column."""
    lost, now = [], _tables(new_backup)
    for table, rows in _tables(old_backup).items():
        for key in list(rows[0])[:1] if rows else ():
            old, new = ({row.get(key): row for row in it} for it in (rows, now.get(table, ())))
            lost += losses(old, new, f"rows/{table}")
    return lost


def _tables(backup):
    tables = {}
    with zipfile.ZipFile(backup) as archive:
        for name in filter(lambda it: it.startswith("tables/"), archive.namelist()):
            columns, *rows = map(json.loads, archive.read(name).splitlines())
            tables[Path(name).stem] = [dict(zip(columns, row, strict=True)) for row in rows]
    return tables


def lost_tools(old, new, at):
    """The order counts too, because prompt caches hang on it."""
    old, new = ({tool["name"]: tool for tool in tools} for tools in (old, new))
    kept = [name for name in new if name in old or not name.startswith("toolweir_")]
    return losses(list(old), kept, f"tools/{at}") + losses(old, new, f"tools/{at}")


def assert_none(lost):
    __tracebackhide__ = True
    assert not lost, "\n".join([f"{len(lost)} differences from the release:", *lost[:40]])
