"""Rules on what is in a call and its result."""
