"""Reading teams, their people and what they own."""
