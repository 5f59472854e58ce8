"""Teams: who owns what, and what they share."""
