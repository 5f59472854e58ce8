"""The MCP endpoint: authentication, listing and the call pipeline."""
