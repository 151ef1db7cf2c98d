"""What all parts of a suite file share: strictness, and text that stays as written."""

from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from cleargate.errors import InputError, suggest
from cleargate.files.document import Document, Location, as_written

_SHAPES = {
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
}


class Settings(BaseModel):
    """A mapping that users write. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Returns the mapping that a shorter way to write this section stands for."""
        return value

    @classmethod
    def read_other_key(cls, key: Any, value: Any) -> Any:
        """Returns the value of a key that is no field. Most sections take none."""
        context = {"key": key, "fix": suggest(str(key), _keys(cls))}
        raise PydanticCustomError("unknown_key", "unknown key", context)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        value = cls.expand(value)
        known = _keys(cls)
        if isinstance(value, dict) and not known.issuperset(value):
            others = [key for key in value if key not in known]
            return value | {key: cls.read_other_key(key, value[key]) for key in others}
        return value

    @classmethod
    def read(cls, value: Any, document: Document, at: Location = (), subject: str = "") -> Self:
        """Validate a value that stands at a location of a document."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            location, cause, fix = explain(error)
            cause = f"{subject}: {cause}" if subject else cause
            raise InputError(cause, fix, document.where((*at, *location))) from None


class LoadedOnUse:
    """Annotates a field with a class of settings, given as `module:Class`, that is imported only
    when a suite writes that field. Importing and building them all takes longer than ten calls."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, _: CoreSchema, build: GetJsonSchemaHandler) -> Any:
        settings = resolve_name(self._name)
        settings.model_rebuild()
        return build(settings.__pydantic_core_schema__)

    def _validate(self, value: Any) -> Any:
        return resolve_name(self._name).model_validate(value)


@cache
def _keys(section: type[Settings]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in section.model_fields.items())


def explain(error: ValidationError) -> tuple[Location, str, str]:
    """Returns the place, cause and fix of the first fault."""
    first = error.errors()[0]
    location, context = first["loc"], first.get("ctx", {})
    name = ".".join(map(str, location))
    if first["type"] == "unknown_key":
        under = f" under {name}" if name else ""
        cause = f"unknown key {context['key']!r}{under}."
        return (*location, context["key"]), cause, context["fix"]
    if first["type"] == "missing":
        return location, f"{name} is missing.", f"Add the key {location[-1]}."
    rule = _SHAPES.get(first["type"]) or str(context.get("error") or first["msg"])
    rule, _, fix = rule.replace("Input should", "must").partition("\n")
    if first["input"] is None:
        rule, fix = f"{rule}, but is blank", fix or "Give it a value, or remove the key."
    return location, f"{name} {rule}.".strip(), fix or "Correct that value."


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
