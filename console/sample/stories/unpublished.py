"""Leaves two edits in the draft, so that the visitor has something to review and publish."""

from console.sample.stage import Stage


async def play(stage: Stage) -> None:
    wording = {
        "description": "Gets one task with its body, which lists leave out.",
        "parameters": {"id": {"description": "The task's number, without the #."}},
    }
    # The review shows which of the week's calls this would have refused.
    rule = {"tools": ["office/read_file"], "require": [{"argument": "path", "within": "/srv/support"}]}
    await stage.edit(by="sample-ben", tools={"tracker/get_task": wording}, rules={"support-files-only": rule})
