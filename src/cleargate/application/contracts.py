"""A pydantic model of the application's own, as a contract."""

from __future__ import annotations

import json
from typing import Any

from cleargate.application.code import load_code
from cleargate.application.functions import first_fault
from cleargate.application.project import Project
from cleargate.errors import InputError


def load_model(project: Project, reference: str) -> dict[str, Any]:
    """Returns the model's JSON Schema."""
    model = load_code(reference, project.folder)
    if not (isinstance(model, type) and hasattr(model, "model_json_schema")):
        fix = "Name a subclass of pydantic 2's BaseModel."
        raise InputError(f"{reference} is not a pydantic model.", fix)
    from pydantic import PydanticUserError

    project.prepared[reference] = model
    try:
        return dict(model.model_json_schema())
    except PydanticUserError as error:
        cause = f"{reference} has no JSON Schema: {error.message.splitlines()[0]}"
        raise InputError(cause, "Give its fields JSON types.") from None


def fault_in(project: Project, reference: str, text: str) -> tuple[list[Any], str | None] | None:
    """Returns where the JSON breaks the model, and why; no reason if that field is missing."""
    try:
        project.prepared[reference].model_validate_json(text, strict=True)
    except Exception as error:
        if (first := first_fault(error)) is None:
            raise
        if first["type"] == "missing":
            return list(first["loc"]), None
        return list(first["loc"]), f"{first['msg']}, not {json.dumps(first['input'])}"
    return None
