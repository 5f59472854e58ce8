"""Reads the tables and lists that servers write as text. `reading` is the way in; each reader takes linear time."""
