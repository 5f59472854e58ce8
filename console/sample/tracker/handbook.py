"""The tracker's resources and prompts."""

from mcp.server.mcpserver import MCPServer


def add_handbook(server: MCPServer) -> None:
    @server.resource("handbook://pages/workflow", description="How a task moves from draft to done.")
    def workflow() -> str:
        return "Sample handbook. Save a task as a draft, submit it when it is ready, and close it when it is done."

    @server.resource("handbook://pages/expenses", description="Who may approve which expenses.")
    def expenses() -> str:
        return "Sample handbook. A project's lead approves expenses up to 500, and the finance team the rest."

    @server.resource("handbook://pages/on-call", description="Whom to reach when something breaks.")
    def on_call() -> str:
        return "Sample handbook. Write to on-call@example.com, or call +1 202 555 0143.\nPAGER_TOKEN=sample-0000-0000"

    @server.prompt(description="Sort a project's open tasks by urgency.")
    def triage(project: str) -> str:
        return f"List the open tasks of the project {project}, and say which three should be done first, and why."
