"""`local/…` models: a real model on this machine's CPU. Importing this needs no extra."""

from cleargate.targets.local.model import LocalModel
from cleargate.targets.local.weights import gguf_path

__all__ = ["LocalModel", "gguf_path"]
