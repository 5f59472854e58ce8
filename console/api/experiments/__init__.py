"""Experiments: trying other wording on a share of the agents."""
