"""The tracker's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

from console.sample.tracker.sample_data import fill, stamp

LATEST_EDITION = 2
_TABLES = (
    "users (username TEXT PRIMARY KEY, name TEXT NOT NULL)",
    "projects (key TEXT PRIMARY KEY, name TEXT NOT NULL)",
    """tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL REFERENCES projects, title TEXT NOT NULL,
        body TEXT NOT NULL, status TEXT NOT NULL, priority TEXT NOT NULL, assignee TEXT REFERENCES users,
        updatedAt TEXT NOT NULL)""",
    """events (task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE, at TEXT NOT NULL,
        actor TEXT NOT NULL REFERENCES users, action TEXT NOT NULL, detail TEXT NOT NULL)""",
    """expenses (id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL REFERENCES projects, at TEXT NOT NULL,
        actor TEXT NOT NULL REFERENCES users, cents INTEGER NOT NULL, note TEXT NOT NULL)""",
)


class Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, sql: str, *values: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self._connection.execute(sql, values)]

    def task(self, task_id: int) -> dict[str, Any]:
        if rows := self.rows("SELECT * FROM tasks WHERE id = ?", task_id):
            return rows[0]
        raise ToolError(f"Task {task_id} not found")

    def require_user(self, username: str) -> None:
        if not self.rows("SELECT 1 FROM users WHERE username = ?", username):
            raise ToolError(f"User {username!r} not found")

    def require_project(self, key: str) -> None:
        if not self.rows("SELECT 1 FROM projects WHERE key = ?", key):
            raise ToolError(f"Project {key!r} not found")

    def closed_tasks(self, project: str, updated_before: str) -> list[int]:
        self.require_project(project)
        sql = "SELECT id FROM tasks WHERE status = 'closed' AND project = ? AND updatedAt < ? ORDER BY id"
        return [row["id"] for row in self.rows(sql, project, updated_before)]

    def record(self, task_id: int, actor: str, action: str, detail: str = "") -> None:
        self.require_user(actor)
        now = stamp(datetime.now(UTC))
        self.rows("INSERT INTO events VALUES (?, ?, ?, ?, ?)", task_id, now, actor, action, detail)
        self.rows("UPDATE tasks SET updatedAt = ? WHERE id = ?", now, task_id)


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._connection() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                for table in _TABLES:
                    connection.execute(f"CREATE TABLE {table}")
                fill(connection, datetime.now(UTC))
                connection.execute(f"PRAGMA user_version = {LATEST_EDITION}")

    def edition(self) -> int:
        with self._connection() as connection:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

    def set_edition(self, edition: int) -> None:
        """Stands for the tracker's owner installing another version. It holds from the server's next start."""
        with self._connection() as connection:
            connection.execute(f"PRAGMA user_version = {edition:d}")

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._connection() as connection:
            yield Transaction(connection)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        # One for each use: tools run on several threads, and several servers may share the file.
        with closing(sqlite3.connect(self._path, timeout=20, isolation_level=None)) as connection, connection:
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")
            yield connection
