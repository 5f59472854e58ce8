"""Backups, jobs and upkeep."""
