"""Lint, ranking and selection tests."""
