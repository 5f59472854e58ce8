"""Changing teams and their people, and keeping each to its own part."""
