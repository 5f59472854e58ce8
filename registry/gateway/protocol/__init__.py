"""MCP over Streamable HTTP, in both eras."""
