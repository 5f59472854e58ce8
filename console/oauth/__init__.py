"""The authorisation server that MCP clients sign in with. django-oauth-toolkit runs the protocol; this narrows it."""
