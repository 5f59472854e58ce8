"""A few selection cases, so that the publish page has something to measure."""

from console.sample.setup import person
from console.sample.stage import Stage
from registry.policy.quality.case_files import Case
from registry.services.quality.selection import add_cases

_CASES = {
    "File a bug about the slow search box": "submit_task",
    "Jot this down, I will finish writing it later": "save_draft",
    "Mark task 12 as done": "close_task",
    "Who changed task 12, and when?": "get_task_history",
    "Show me the body of task 7": "get_task",
    "Is there a ticket about vouchers?": "search_tasks",
    "Raise the priority of task 3": "update_task",
    "Which projects do we have?": "list_projects",
}


async def play(stage: Stage) -> None:
    cases = [Case(request, f"tracker/{tool}") for request, tool in _CASES.items()]
    await stage.run(lambda: add_cases(actor=person("sample-ben"), cases=cases, role="contributor"))
