"""The base of everything that is stored as JSON, and the ids that name it."""

import json
import operator
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cleargate.errors import InputError

FORMAT = 1
_RESTORE = "Restore the file from git or a backup, or remove it."
IF_SET = Field(exclude_if=operator.not_)
"""Marks a field that is written only when it has a value, so older records keep their digests."""
IF_NOT_NONE = Field(exclude_if=lambda value: value is None)
"""The same for a number, of which 0 is a value."""


def require_format(written: object, where: str | Path) -> None:
    if isinstance(written, int) and written > FORMAT:
        cause = f"this is format {written}, and this cleargate reads up to format {FORMAT}."
        raise InputError(cause, "Upgrade cleargate.", where)


class Record(BaseModel):
    """The base of everything stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT

    @classmethod
    def parse(cls, data: bytes | str, where: str | Path, fix: str = _RESTORE) -> Self:
        try:
            fields = json.loads(data)
            if isinstance(fields, dict):
                require_format(fields.get("format"), where)
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise InputError(f"the record is damaged ({cause}).", fix, where) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"the record is damaged ({error}).", fix, where) from None


def new_id(at: datetime | None = None) -> str:
    """Returns a name that sorts by time and that no other machine will choose."""
    return f"{at or datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(2)}"


def time_of(id: str) -> datetime:
    return datetime.strptime(id.partition("-")[0], "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)
