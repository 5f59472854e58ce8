"""The demo's scripted traffic and edits."""
