"""What we call that offers no tools: webhooks, mail, models, validators, token endpoints and the sandbox."""
