"""Chains of agents under one budget."""
