"""The draft, its review, and releases."""
