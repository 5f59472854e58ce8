"""Toolweir as an OAuth client. It all blocks, and raises Unavailable, because the upstream itself was not called."""
