"""Numbering the event feed, reading it and pushing it."""
