"""The dataclass for values: things that never change, and are equal if their fields are."""

from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field, Field))
def value_class(cls: type[T]) -> type[T]:
    """Returns a dataclass that mypy holds to be frozen.

    `dataclass(frozen=True)` compiles six methods for each class, a sixth of a small run in all,
    and its instances take several times as long to make. This compiles only `__init__`.
    """
    return _with_methods(dataclass(repr=False, eq=False)(cls))


@dataclass_transform(frozen_default=True, field_specifiers=(field, Field))
def slotted_value_class(cls: type[T]) -> type[T]:
    """Returns a `value_class` with slots, for values of which a large run makes many thousands."""
    return _with_methods(dataclass(repr=False, eq=False, slots=True)(cls))


def _with_methods(cls: type[T]) -> type[T]:
    for name, method in (("__eq__", _equals), ("__hash__", _hash), ("__repr__", _repr)):
        if cls.__dict__.get(name) is None:  # a class's own method stays
            setattr(cls, name, method)
    return cls


@cache
def _compared_fields(cls: type) -> Callable[[Any], object]:
    """Returns a function that gives what an instance is compared by."""
    names = [declared.name for declared in fields(cls) if declared.compare]
    return attrgetter("__class__", *names)


def _equals(value: Any, other: Any) -> Any:
    if other.__class__ is not value.__class__:
        return NotImplemented
    compared = _compared_fields(value.__class__)
    return compared(value) == compared(other)


def _hash(value: Any) -> int:
    return hash(_compared_fields(value.__class__)(value))


def _repr(value: Any) -> str:
    shown = [declared.name for declared in fields(value) if declared.repr]
    arguments = ", ".join(f"{name}={getattr(value, name)!r}" for name in shown)
    return f"{type(value).__qualname__}({arguments})"
