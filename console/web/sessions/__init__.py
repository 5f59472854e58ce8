"""The log of calls, by session."""
