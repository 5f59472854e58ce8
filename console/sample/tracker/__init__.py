"""A small issue tracker as an MCP server, filled with sample data.

It has the flaws of real servers on purpose, because they are what Toolweir finds and fixes: wordy definitions,
look-alike tools, missing hints, a huge result, and a task list that cannot say who closed what or when.
"""
