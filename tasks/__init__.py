"""Prefect tasks. Each wraps one step of the engine and holds no rule."""
