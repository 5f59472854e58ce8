"""Turns the settings of an MCP client into upstreams."""
