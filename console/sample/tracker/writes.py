"""The tools that change the tracker. Each docstring is the description that agents are given."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from console.sample.tracker.sample_data import stamp
from console.sample.tracker.store import Store
from console.sample.tracker.types import Actor, Deletion, Priority, Status, Task, TaskId, Text, Title, Workspace


class Writes:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save_draft(self, workspace: Workspace, actor: Actor, project: str, title: Title, body: Text = "") -> Task:
        """Saves a task in the task tracking system. This tool wraps the POST /workspaces/{workspace}/drafts endpoint
        of the REST API. Please refer to the API reference for further details about rate limits and authentication."""
        return self._create(actor, project, title, body, "draft")

    def submit_task(self, workspace: Workspace, actor: Actor, project: str, title: Title, body: Text = "") -> Task:
        """Submits a task to the task tracking system. This tool wraps the POST /workspaces/{workspace}/tasks endpoint
        of the REST API. Please refer to the API reference for further details about rate limits and authentication."""
        return self._create(actor, project, title, body, "open")

    def update_task(
        self,
        workspace: Workspace,
        actor: Actor,
        id: TaskId,
        title: Title | None = None,
        body: Text | None = None,
        status: Literal["open", "in_progress"] | None = None,
        priority: Priority | None = None,
        assignee: str | None = None,
    ) -> Task:
        """Saves changes to a task in the task tracking system. This tool wraps the PATCH
        /workspaces/{workspace}/tasks/{id} endpoint of the REST API. Please refer to the API reference for further
        details about rate limits and authentication."""
        given = {"title": title, "body": body, "status": status, "priority": priority, "assignee": assignee}
        changes = {column: value for column, value in given.items() if value is not None}
        if not changes:
            raise ToolError("Nothing to update")
        with self._store.transaction() as db:
            db.task(id)
            if assignee is not None:
                db.require_user(assignee)
            for column, value in changes.items():
                db.rows(f"UPDATE tasks SET {column} = ? WHERE id = ?", value, id)
                db.record(id, actor, "updated", f"{column}: {value}")
            return Task(**db.task(id))

    def add_comment(self, workspace: Workspace, actor: Actor, id: TaskId, text: Text) -> str:
        """Adds a comment to a task."""
        with self._store.transaction() as db:
            db.task(id)
            db.record(id, actor, "commented", text)
        return f"Commented on task {id}."

    def close_task(self, workspace: Workspace, actor: Actor, id: TaskId) -> Task:
        """Removes a task from the board."""
        with self._store.transaction() as db:
            if db.task(id)["status"] != "closed":
                db.rows("UPDATE tasks SET status = 'closed' WHERE id = ?", id)
                db.record(id, actor, "closed")
            return Task(**db.task(id))

    def reopen_task(self, workspace: Workspace, actor: Actor, id: TaskId) -> Task:
        """Puts a closed task back on the board."""
        with self._store.transaction() as db:
            if db.task(id)["status"] != "closed":
                raise ToolError(f"Task {id} is not closed")
            db.rows("UPDATE tasks SET status = 'open' WHERE id = ?", id)
            db.record(id, actor, "reopened")
            return Task(**db.task(id))

    def delete_task(
        self,
        workspace: Workspace,
        id: TaskId,
        dry_run: Annotated[bool, Field(description="Report what would be deleted, and delete nothing")] = False,
    ) -> Deletion:
        """Removes a task from the project."""
        with self._store.transaction() as db:
            db.task(id)
            if not dry_run:
                db.rows("DELETE FROM tasks WHERE id = ?", id)
        return Deletion(task_ids=[id], deleted=not dry_run)

    def bulk_delete_tasks(self, workspace: Workspace, project: str, updated_before: date) -> Deletion:
        """Deletes every closed task of a project that was last updated before a date. This cannot be undone."""
        with self._store.transaction() as db:
            task_ids = db.closed_tasks(project, str(updated_before))
            for task_id in task_ids:
                db.rows("DELETE FROM tasks WHERE id = ?", task_id)
        return Deletion(task_ids=task_ids, deleted=True)

    def log_expense(
        self,
        workspace: Workspace,
        actor: Actor,
        project: str,
        amount: Annotated[float, Field(description="The amount in euros", ge=0.01, le=1_000_000)],
        note: Text,
    ) -> str:
        """Books an expense against a project's budget."""
        with self._store.transaction() as db:
            db.require_project(project)
            db.require_user(actor)
            cents = round(amount * 100)
            expense = (project, stamp(datetime.now(UTC)), actor, cents, note)
            db.rows("INSERT INTO expenses VALUES (NULL, ?, ?, ?, ?, ?)", *expense)
        return f"Booked {cents / 100:.2f} euros against {project}."

    def _create(self, actor: str, project: str, title: str, body: str, status: Status) -> Task:
        with self._store.transaction() as db:
            db.require_project(project)
            db.rows("INSERT INTO tasks VALUES (NULL, ?, ?, ?, ?, 'normal', NULL, '')", project, title, body, status)
            task_id = db.rows("SELECT last_insert_rowid() AS id")[0]["id"]
            db.record(task_id, actor, "created")
            return Task(**db.task(task_id))
