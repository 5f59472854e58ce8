"""Budgets, loop rules and usage."""
