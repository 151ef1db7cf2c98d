"""Reads files as people really save them. Knows formats, not what the files mean."""
