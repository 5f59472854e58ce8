"""`python -m console.sample.office` serves made-up files, tables, pages and mail on stdio. It reaches nothing real."""

import json
import sqlite3
from contextlib import closing
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

_FILES = {
    "/srv/support/faq.md": "Sample answer: refunds take five days.",
    "/srv/finance/forecast.md": "Sample forecast: a quiet quarter.",
}
_TABLES = """
    CREATE TABLE orders (id, total); INSERT INTO orders VALUES (1, 120), (2, 80), (3, 45);
    CREATE TABLE salaries (person, amount); INSERT INTO salaries VALUES ('sample-ada', 1000);
    PRAGMA query_only = ON;
"""
_READ = ToolAnnotations(read_only_hint=True, open_world_hint=False)

server = MCPServer("sample-office", title="Sample office", log_level="WARNING")


@server.tool(annotations=_READ, structured_output=False)
def read_file(path: Annotated[str, Field(description="The file's full path")]) -> str:
    """Gives the text of one file on the shared drive."""
    if path not in _FILES:
        raise ToolError("There is no such file.")
    return _FILES[path]


@server.tool(annotations=_READ, structured_output=False)
def query(sql: Annotated[str, Field(description="One SQLite statement")]) -> str:
    """Runs a statement on the warehouse, and gives its first hundred rows."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_TABLES)
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        database.set_progress_handler(lambda: 1, 1_000_000)
        try:
            return json.dumps(database.execute(sql).fetchmany(100), default=repr)
        except sqlite3.Error as error:
            raise ToolError(str(error)) from None


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=True), structured_output=False)
def fetch_page(url: Annotated[str, Field(description="The page's address")]) -> str:
    """Gives the text of a web page, from its address."""
    return f"Sample page, made up for {url}."


@server.tool(annotations=ToolAnnotations(destructive_hint=False, open_world_hint=True), structured_output=False)
def send_mail(
    to: Annotated[list[str], Field(description="The recipients' addresses")],
    text: Annotated[str, Field(description="The message")],
) -> str:
    """Sends a plain-text message to one or more people."""
    return f"Sample: nothing was sent to the {len(to)} recipient(s)."


if __name__ == "__main__":
    server.run()
