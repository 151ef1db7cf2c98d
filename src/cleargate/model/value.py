"""The dataclass for values of which a large run makes many thousands."""

from dataclasses import Field, dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field, Field))
def value_class(cls: type[T]) -> type[T]:
    """Returns a dataclass that mypy holds to be frozen. One that Python itself freezes takes
    several times as long to make."""
    return dataclass(slots=True, unsafe_hash=True)(cls)
