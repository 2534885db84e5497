"""Checking fields against their schema. Messages never quote a value, which may be a secret."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .field_types import BRANCH
from .json_values import Problems, field_path
from .names import RALPHY_LOGS

JsonSchema = dict[str, Any]
_PLAIN = {"number": "a finite number", "boolean": "true or false", "string": "a string"}


def schemas_for(type_name: str) -> Mapping[str, type]:
    """The schemas of the tool that such a type would belong to. Only those are loaded."""
    if type_name in RALPHY_LOGS:
        from . import ralphy_schemas

        return ralphy_schemas.SCHEMAS
    from . import ml_ralph_schemas

    return ml_ralph_schemas.SCHEMAS


def type_problems(type_name: str) -> Problems:
    if type_name in (schemas := schemas_for(type_name)):
        return {}
    from .ml_ralph_schemas import RUNNER_TYPES

    if type_name in RUNNER_TYPES:
        return {"type": f"expected an agent's event; only ml-ralph's runner writes {type_name}"}
    return {"type": f"expected one of {', '.join([*RALPHY_LOGS, *schemas])}"}


def field_problems(type_name: str, fields: Mapping[str, object]) -> Problems:
    schema = schemas_for(type_name)[type_name]
    if (stricter := _stricter(type_name)) and fields.get(stricter[0]) == stricter[1]:
        schema = stricter[2]
    try:
        _adapter(schema).validate_python(fields)
    except ValidationError as error:
        whole = _adapter(schema).json_schema()
        problems = {}
        for failure in error.errors(include_url=False, include_input=False):
            steps = [step for step in failure["loc"] if not str(step).startswith(BRANCH)]
            lead = "missing; expected" if failure["type"] == "missing" else "expected"
            problems[field_path(steps)] = f"{lead} {_in_words(_part(whole, steps))}"
        return problems
    return {}


def json_schema(type_name: str) -> JsonSchema:
    schema = _adapter(schemas_for(type_name)[type_name]).json_schema()
    if stricter := _stricter(type_name):
        field, value, further = stricter
        schema["if"] = {"properties": {field: {"const": value}}, "required": [field]}
        schema["then"] = _adapter(further).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": type_name}


@functools.cache
def _adapter(schema: type) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def _stricter(type_name: str) -> tuple[str, str, type] | None:
    if type_name in RALPHY_LOGS:
        return None
    from .ml_ralph_schemas import STRICTER

    return STRICTER.get(type_name)


def _part(whole: JsonSchema, steps: Sequence[str | int]) -> JsonSchema:
    """The part of a schema that governs one field."""
    part = whole
    for step in steps:
        if isinstance(step, int):
            part = next(branch for branch in part.get("oneOf", [part]) if "items" in branch)[
                "items"
            ]
        else:
            part = part.get("properties", {}).get(step) or part["additionalProperties"]
        if "$ref" in part:
            part = whole["$defs"][part["$ref"].rpartition("/")[2]]
    return part


def _in_words(part: JsonSchema) -> str:
    match part:
        case {"oneOf": branches}:
            return " or ".join(map(_in_words, branches))
        case {"enum": values}:
            return f"one of {', '.join(values)}"
        case {"format": "date-time"}:
            return "a time such as 2026-06-02T09:30:00Z"
        case {"pattern": _}:
            return "a string that is not blank"
        case {"minimum": least}:
            return f"a finite number, {least:g} or more"
        case {"items": item}:
            items = "objects" if "$ref" in item else "strings"
            return f"a list of {'one or more ' if 'minItems' in part else ''}{items}"
        case {"required": names}:
            return f"an object with {', '.join(names)}"
        case {"additionalProperties": {"type": "number"}}:
            return "an object of numbers"
    return _PLAIN.get(part["type"], "an object")
