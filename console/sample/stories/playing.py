"""The demo's stories. Each is a module of this package with `async def play(stage: Stage)`, played once."""

import asyncio
from collections.abc import Callable
from importlib import import_module

from console.sample.stage import Stage

STORIES = [
    "budgets",
    "traffic",
    "findings",
    "approvals",
    "resources",
    "scripts",
    "rules",
    "sequences",
    "teams",
    "runs",
    "selection",
    "searching",
    "week",
    # Last, because a later story's release would publish its edit.
    "unpublished",
]
_PLAYED_FILE = "played-stories.txt"


def play_new_stories(
    stage: Stage, *, on_start: Callable[[str], None], on_failure: Callable[[str, Exception], None]
) -> None:
    """A story counts as played once it starts: one that was cut short has changed what it would start from."""
    path = stage.folder / _PLAYED_FILE
    played = path.read_text().split() if path.exists() else []
    # Released demos know this story by another name.
    played += ["resources"] * ("materials" in played and "resources" not in played)
    for name in [name for name in STORIES if name not in played]:
        on_start(name)
        played.append(name)
        path.write_text("\n".join(played))
        try:
            asyncio.run(import_module(f"console.sample.stories.{name}").play(stage))
        except Exception as error:
            on_failure(name, error)
