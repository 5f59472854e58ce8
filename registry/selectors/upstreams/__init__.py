"""The servers and APIs behind the gateway."""
