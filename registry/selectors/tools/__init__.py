"""Tools, and the roles and scenes that they are served to."""
