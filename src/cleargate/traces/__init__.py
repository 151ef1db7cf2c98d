"""Reads what providers and tracing tools write, as traces. No I/O."""
