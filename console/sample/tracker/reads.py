"""The tools that change nothing. Each docstring is the description that agents are given."""

import json
from datetime import date
from typing import Annotated, Any

from pydantic import Field

from console.sample.tracker.store import Store
from console.sample.tracker.types import Deletion, Event, History, Limit, Status, Task, TaskId, TaskPage, Workspace

Offset = Annotated[int, Field(description="How many items to skip", ge=0, le=2**31)]


class Reads:
    def __init__(self, store: Store) -> None:
        self._store = store

    def list_projects(self, workspace: Workspace) -> str:
        """Lists the projects of the workspace, each with its key and name."""
        with self._store.transaction() as db:
            return json.dumps(db.rows("SELECT * FROM projects"))

    def list_users(self, workspace: Workspace) -> str:
        """Lists the members of the workspace, each with a username and a display name."""
        with self._store.transaction() as db:
            return json.dumps(db.rows("SELECT * FROM users"))

    def list_tasks(
        self,
        workspace: Workspace,
        project: Annotated[str | None, Field(description="Filter by project key")] = None,
        status: Annotated[Status | None, Field(description="Filter by status")] = None,
        assignee: Annotated[str | None, Field(description="Filter by assignee")] = None,
        limit: Limit = 30,
        offset: Offset = 0,
    ) -> TaskPage:
        """This tool allows you to retrieve a list of tasks from the task tracking system. It is a powerful and
        flexible tool that supports a variety of optional filters, which can be combined with each other in order to
        narrow down the results. Results are paginated and are sorted by the time of their last update, newest first.
        This tool wraps the GET /workspaces/{workspace}/tasks endpoint of the REST API. Please refer to the API
        reference for further details about rate limits, authentication and the meaning of the individual fields."""
        where = "project = coalesce(?, project) AND status = coalesce(?, status) AND assignee IS coalesce(?, assignee)"
        return self._page(where, (project, status, assignee), limit, offset)

    def search_tasks(
        self,
        workspace: Workspace,
        query: Annotated[str, Field(description="The search query", min_length=1)],
        limit: Limit = 30,
        offset: Offset = 0,
    ) -> TaskPage:
        """This tool allows you to search for tasks in the task tracking system. It is a powerful and flexible tool
        that looks for the query in the title and the body of every task. Results are paginated and are sorted by the
        time of their last update, newest first. This tool wraps the GET /workspaces/{workspace}/search endpoint of
        the REST API. Please refer to the API reference for further details about rate limits and authentication."""
        return self._page("instr(lower(title || ' ' || body), lower(?))", (query,), limit, offset)

    def get_task(self, workspace: Workspace, id: TaskId) -> str:
        """Gets a task."""
        with self._store.transaction() as db:
            return json.dumps(db.task(id))

    def get_task_history(self, workspace: Workspace, id: TaskId) -> History:
        """Gets the events of one task, oldest first: who created, changed, commented on and closed it, and when."""
        with self._store.transaction() as db:
            db.task(id)
            events = db.rows("SELECT * FROM events WHERE task = ? ORDER BY at, rowid", id)
        return History(id=id, events=[Event(**event) for event in events])

    def list_expenses(self, workspace: Workspace, project: str) -> str:
        """Lists the expenses of a project, newest first. Amounts are in euros."""
        return self.list_expenses_since(workspace, project)

    def list_expenses_since(self, workspace: Workspace, project: str, since: date | None = None) -> str:
        """Lists the expenses of a project, newest first. Amounts are in euros."""
        sql = "SELECT id, at, actor, cents / 100.0 AS amount, note FROM expenses WHERE project = ? AND at >= ?"
        with self._store.transaction() as db:
            db.require_project(project)
            return json.dumps(db.rows(f"{sql} ORDER BY at DESC", project, str(since or "")))

    def preview_bulk_delete(self, workspace: Workspace, project: str, updated_before: date) -> Deletion:
        """Shows which closed tasks of a project a bulk deletion would remove. Deletes nothing."""
        with self._store.transaction() as db:
            return Deletion(task_ids=db.closed_tasks(project, str(updated_before)), deleted=False)

    def debug_dump(self, workspace: Workspace) -> str:
        """Dumps the internal state of the workspace for debugging purposes. Intended for use by the support team when
        investigating a problem report. The output includes every row of every table, and its format may change at any
        time without notice."""
        with self._store.transaction() as db:
            tables = ("users", "projects", "tasks", "events", "expenses")
            return json.dumps({table: db.rows(f"SELECT * FROM {table}") for table in tables}, indent=2)

    def _page(self, where: str, values: tuple[Any, ...], limit: int, offset: int) -> TaskPage:
        with self._store.transaction() as db:
            rows = db.rows(f"SELECT * FROM tasks WHERE {where} ORDER BY updatedAt DESC, id", *values)
        end = offset + limit
        tasks = [Task(**row) for row in rows[offset:end]]
        return TaskPage(tasks=tasks, total=len(rows), next_offset=end if end < len(rows) else None)
