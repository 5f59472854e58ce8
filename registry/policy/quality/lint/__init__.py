"""Checks of tool definitions for what makes a model pick or call them wrongly. Few and right beats many."""
