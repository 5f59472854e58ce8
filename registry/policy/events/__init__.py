"""The forms in which events are pushed."""
