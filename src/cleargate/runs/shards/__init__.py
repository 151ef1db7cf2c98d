"""Spreads the draws of a large run over workers."""
