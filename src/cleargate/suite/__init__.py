"""Reads and validates what users write."""
