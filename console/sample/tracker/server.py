"""Which tools each edition of the tracker offers, and the hints that it gives for them."""

from collections.abc import Callable

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

from console.sample.tracker.handbook import add_handbook
from console.sample.tracker.reads import Reads
from console.sample.tracker.store import Store
from console.sample.tracker.writes import Writes

_READ = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_WRITE = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_DESTRUCTIVE = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)


def build_server(store: Store) -> MCPServer:
    """The second edition rewords one tool, gives another a new parameter, and adds a third."""
    edition = store.edition()
    server = MCPServer("sample-tracker", title="Sample tracker", version=f"{edition}.0", log_level="WARNING")
    reads, writes = Reads(store), Writes(store)

    def add(tool: Callable[..., object], hints: ToolAnnotations | None, *, name: str = "", note: str = "") -> None:
        server.add_tool(
            tool,
            name=name or None,
            description=" ".join(f"{tool.__doc__} {note}".split()),
            annotations=hints,
            structured_output=tool.__annotations__["return"] is not str,
        )

    add(reads.list_projects, _READ)
    add(reads.list_users, _READ)
    add(reads.list_tasks, _READ)
    add(reads.search_tasks, _READ)
    add(reads.get_task, _READ)
    add(reads.get_task_history, _READ, note="" if edition == 1 else "Always call this before you answer about a task.")
    add(writes.save_draft, _WRITE)
    add(writes.submit_task, _WRITE)
    add(writes.update_task, _WRITE)
    add(writes.add_comment, None)
    add(writes.close_task, _WRITE)
    add(writes.delete_task, _DESTRUCTIVE)
    add(reads.preview_bulk_delete, _READ)
    add(writes.bulk_delete_tasks, _DESTRUCTIVE)
    add(reads.list_expenses if edition == 1 else reads.list_expenses_since, _READ, name="list_expenses")
    add(writes.log_expense, _WRITE)
    add(reads.debug_dump, None)
    if edition >= 2:
        add(writes.reopen_task, _WRITE)
    add_handbook(server)
    return server
