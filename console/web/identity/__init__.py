"""People, agents and their credentials."""
