"""Reading, writing, counting and comparing text."""
