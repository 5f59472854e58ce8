"""Leaves an edit in the draft, so that the visitor has something to review and publish."""

from console.sample.stage import Stage


async def play(stage: Stage) -> None:
    wording = {
        "description": "Gets one task with its body, which lists leave out.",
        "parameters": {"id": {"description": "The task's number, without the #."}},
    }
    await stage.edit(by="sample-ben", tools={"tracker/get_task": wording})
