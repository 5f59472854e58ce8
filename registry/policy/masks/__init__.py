"""Finding secrets and personal data in what upstreams say, and keeping them from the model or from the log."""
