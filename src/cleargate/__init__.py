"""A release gate for prompts in production.

What `__all__` lists is public, as is `cleargate.plugins`. Other modules are internal, and may
change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cleargate.errors import CleargateError

if TYPE_CHECKING:
    from cleargate.api import (
        draws_frame,
        evaluate,
        history_frame,
        labels_frame,
        record_baseline,
        release_version,
        render_prompt,
        roll_back,
    )
    from cleargate.runs.run import Run

__all__ = [
    "CleargateError",
    "Run",
    "draws_frame",
    "evaluate",
    "history_frame",
    "labels_frame",
    "record_baseline",
    "release_version",
    "render_prompt",
    "roll_back",
]


def __getattr__(name: str) -> Any:
    """The engine is imported on first use, so that `cleargate --help` starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'cleargate' has no attribute {name!r}")
    return getattr(import_module("cleargate.api"), name)


def __dir__() -> list[str]:
    return __all__
