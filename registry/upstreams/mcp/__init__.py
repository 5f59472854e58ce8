"""MCP servers, over each transport."""
