"""Wasted calls, and their fixes."""
