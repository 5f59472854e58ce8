"""Services that we call and that offer no tools: webhooks, mail, models, validators and token endpoints."""
