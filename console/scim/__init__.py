"""SCIM 2.0 for identity providers. Only `urls` is imported before the first request."""
