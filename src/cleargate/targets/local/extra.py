"""The libraries of the `local` extra, imported when a model is first needed."""

import importlib
from typing import Any

from cleargate.errors import MissingExtra


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise MissingExtra("A local/… model", "local") from None
