"""JSON Schemas that let an editor complete and check a suite's files."""

import ast
import inspect
import json
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from cleargate.suite.fixture_builder import FixtureSpec
from cleargate.suite.spec import SuiteSpec


@cache
def schemas() -> dict[str, str]:
    """Returns each schema's text, by its file name."""
    return {
        "suite.schema.json": _schema_text(SuiteSpec),
        "fixtures.schema.json": _schema_text(list[FixtureSpec]),
    }


def _schema_text(kind: Any) -> str:
    schema = TypeAdapter[Any](kind).json_schema(schema_generator=_Described)
    definitions = schema["$defs"]
    # A matcher may also be a bare value.
    definitions["Matcher"] = {"if": {"type": "object"}, "then": definitions["Matcher"]}
    if watch := definitions.get("Watch"):
        definitions["Watch"] = {"anyOf": [{"type": "string"}, watch]}
    return json.dumps(schema, indent=1) + "\n"


class _Described(GenerateJsonSchema):
    """Adds the keys' docstrings. pydantic would read them at every start, which is slow."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        json_schema = super().model_schema(schema)
        section = schema["cls"]
        docstrings: dict[str, str] = {}
        for base in reversed(section.__mro__):
            docstrings |= _docstrings(base)
        for name, field in section.model_fields.items():
            if name in docstrings:
                json_schema["properties"][field.alias or name]["description"] = docstrings[name]
        return json_schema


@cache
def _docstrings(section: type) -> dict[str, str]:
    if not section.__module__.startswith("cleargate.") or not section.__annotations__:
        return {}
    try:
        [definition] = ast.parse(inspect.getsource(section)).body
    except OSError:  # made by a call, with its descriptions given
        return {}
    assert isinstance(definition, ast.ClassDef)
    by_field = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                by_field[name] = inspect.cleandoc(text)
    return by_field
