"""Scripts over read-only tools: the composite tools that editors write, and the scripts that agents send."""
