"""A release gate for prompts in production."""
