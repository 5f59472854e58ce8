"""What the editors share."""
