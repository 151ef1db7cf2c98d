"""Decides what goes to Slack and when, and sends it."""
