"""Keeps what cleargate has seen and decided: written once, whole or not at all."""

from cleargate.store.records import Store, open_store

__all__ = ["Store", "open_store"]
