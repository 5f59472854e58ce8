"""Pages for rules."""
