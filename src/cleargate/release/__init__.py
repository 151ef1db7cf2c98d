"""Decides whether a version may ship, and remembers what did."""
