"""Judges one draw."""
