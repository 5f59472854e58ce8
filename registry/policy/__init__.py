"""Pure rules. Nothing here touches a database, the network or the MCP SDK."""
