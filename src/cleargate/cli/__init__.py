"""The command line."""

from cleargate.cli.entry import invoke, main

__all__ = ["invoke", "main"]
