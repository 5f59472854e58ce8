"""Leaves two edits in the draft, so that the visitor has something to review and publish. One is being tried."""

from console.sample.setup import person
from console.sample.stage import Stage
from registry.services.experiments.experiments import start_experiment


async def play(stage: Stage) -> None:
    wording = {
        "description": "Gets one task with its body, which lists leave out.",
        "parameters": {"id": {"description": "The task's number, without the #."}},
    }
    # The review shows which of the week's calls this would have refused.
    rule = {"tools": ["office/read_file"], "require": [{"argument": "path", "within": "/srv/support"}]}
    await stage.edit(by="sample-ben", tools={"tracker/get_task": wording}, rules={"support-files-only": rule})
    await stage.run(lambda: start_experiment(actor=person("sample-ben"), tools=["tracker/get_task"], share=0.5))
