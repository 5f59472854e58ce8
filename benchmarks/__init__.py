"""`make bench`: Toolweir against FastMCP's proxy, and against no proxy at all, in one run on loopback."""
