"""What all parts of a suite file share: strictness, and text that stays as written."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cleargate.files.document import as_written


class Section(BaseModel):
    """A mapping that users write. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def one_or_many(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(as_written), Field(min_length=1)]
"""Text even where YAML sees a number: the version `1.10` is not `1.1`."""

Texts = Annotated[
    tuple[Text, ...], BeforeValidator(one_or_many, json_schema_input_type=list[str] | str)
]
Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
