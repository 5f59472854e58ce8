"""The parameters and results that the tracker's tools share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Workspace = Annotated[
    Literal["main"],
    Field(
        description="The slug of the workspace to operate on. Every project, task and user belongs to exactly one "
        "workspace. You can find the slug in the address bar of the web app, or under Settings > Workspace > General. "
        "Self-hosted installations have a single workspace, whose slug is 'main'."
    ),
]
Actor = Annotated[
    str,
    Field(
        description="The username of the workspace member on whose behalf this operation is performed. It is recorded "
        "in the history and shown to other members. It must be the username, not the display name."
    ),
]
TaskId = Annotated[int, Field(description="Task ID", ge=1, le=2**31)]
Title = Annotated[str, Field(description="The title", min_length=1, max_length=200)]
Text = Annotated[str, Field(description="The text, in Markdown", max_length=10_000)]
Limit = Annotated[int, Field(description="The maximum number of items to return", ge=1, le=100)]
Status = Literal["draft", "open", "in_progress", "closed"]
Priority = Literal["low", "normal", "high"]


class Result(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Task(Result):
    id: int
    project: str
    title: str
    status: Status
    priority: Priority
    assignee: str | None
    updated_at: str


class TaskPage(Result):
    tasks: list[Task]
    total: int
    next_offset: int | None


class Event(Result):
    at: str
    actor: str
    action: str
    detail: str


class History(Result):
    id: int
    events: list[Event]


class Deletion(Result):
    task_ids: list[int]
    deleted: bool
