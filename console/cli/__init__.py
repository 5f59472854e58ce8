"""The `toolweir` command."""
