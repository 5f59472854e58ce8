"""Composite tools."""
