"""Writes. Each checks permission and records its audit entry in the same transaction."""
