"""HTTP APIs as tools: a document becomes definitions, arguments become a request, a response becomes a result."""
