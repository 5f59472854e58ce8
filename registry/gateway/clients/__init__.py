"""The agent's side of a request: who calls, over which exchange, in which session, and what it can be asked."""
