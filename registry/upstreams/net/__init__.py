"""Outbound HTTP, and the rules for its addresses."""
