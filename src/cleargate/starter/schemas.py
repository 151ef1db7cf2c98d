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
    types = {"suite.schema.json": SuiteSpec, "fixtures.schema.json": list[FixtureSpec]}
    made = {
        file: TypeAdapter[Any](kind).json_schema(schema_generator=_Described)
        for file, kind in types.items()
    }
    for schema in made.values():
        # A matcher may also be a bare value.
        matcher = schema["$defs"]["Matcher"]
        schema["$defs"]["Matcher"] = {"if": {"type": "object"}, "then": matcher}
        if watch := schema["$defs"].get("Watch"):
            schema["$defs"]["Watch"] = {"anyOf": [{"type": "string"}, watch]}
    return {file: json.dumps(schema, indent=1) + "\n" for file, schema in made.items()}


class _Described(GenerateJsonSchema):
    """Adds the keys' docstrings. pydantic would read them at every start, which is slow."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        made, section = super().model_schema(schema), schema["cls"]
        texts = {k: v for one in section.__mro__[::-1] for k, v in _docstrings(one).items()}
        for name, field in section.model_fields.items():
            if name in texts:
                made["properties"][field.alias or name]["description"] = texts[name]
        return made


@cache
def _docstrings(section: type) -> dict[str, str]:
    if not section.__module__.startswith("cleargate.") or not section.__annotations__:
        return {}
    try:
        [definition] = ast.parse(inspect.getsource(section)).body
    except OSError:  # made by a call, with its descriptions given
        return {}
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
