"""Prefect flows. They string tasks together and hold no rule."""
