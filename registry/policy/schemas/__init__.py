"""The JSON Schemas of tools."""
