"""What the event feed says, and how far its destinations have come."""
