"""Renders a chain's prompt before the earlier steps have run, to find what an input lacks."""

from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import UndefinedError

from cleargate.errors import InputError
from cleargate.suite.prompt import Prompt


class _Pending(str):
    """Stands for an output that is not known yet: it has every field, and one item."""

    __slots__ = ()

    def __getattr__(self, name: str) -> "_Pending":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> "_Pending":
        return self if isinstance(key, slice) else _Pending(f"{str(self)[:-1]}.{key}>")

    def __iter__(self) -> Iterator["_Pending"]:
        yield self[0]


def rehearse(
    prompt: Prompt, input: Any, earlier: Iterable[str], known: dict[str, Any]
) -> list[dict[str, str]]:
    """The messages with `<step>` for each earlier output. Raises InputError for a missing name."""
    try:
        return prompt.render(input, known | {name: _Pending(f"<{name}>") for name in earlier})
    except InputError as error:
        fault = error.__context__
        lacking = " is undefined" in str(fault) or str(fault).startswith("'dict object'")
        if not earlier or (isinstance(fault, UndefinedError) and lacking):
            raise
    # The template computes with an earlier output, so only the real one can tell.
    return [{"role": "template", "content": prompt.text}]
