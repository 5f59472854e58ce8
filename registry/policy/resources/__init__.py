"""Resources and prompts."""
