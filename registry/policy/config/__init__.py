"""What the policy can say, and its file."""
