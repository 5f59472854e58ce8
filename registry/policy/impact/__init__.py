"""What a policy would do to calls that are not made: the logged ones, and those that a team expects."""
