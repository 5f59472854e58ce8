"""The event feed and its destinations."""
