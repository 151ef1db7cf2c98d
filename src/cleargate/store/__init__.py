"""Keeps what cleargate has seen and decided: written once, whole or not at all."""

from cleargate.store.records import Record, Store, new_id, open_store

__all__ = ["Record", "Store", "new_id", "open_store"]
