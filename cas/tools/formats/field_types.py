"""What the schemas are made of.

Schemas are TypedDicts: defining one costs next to nothing, pydantic builds a validator only for
the one in use, and `NotRequired` means "absent, but never null", as ml-ralph has it.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, GetPydanticSchema, with_config
from pydantic_core import core_schema
from typing_extensions import TypedDict

from ...model.times import parse_time

# Names the branch of a union in an error's location, where it is no part of the field's path.
BRANCH = "\0branch"


def _narrowed(**constraints: object) -> GetPydanticSchema:
    return GetPydanticSchema(lambda source, build: {**build(source), **constraints})


def _checked_time(text: str) -> str:
    if parse_time(text) is None:
        raise ValueError("not a time")
    return text


def _list_or_object(source: Any, build: Any) -> core_schema.CoreSchema:
    # A plain union would report one mistake once for each branch.
    return core_schema.tagged_union_schema(
        {f"{BRANCH}list": build(list[Text]), f"{BRANCH}dict": build(Object)},
        lambda value: f"{BRANCH}{type(value).__name__}",
    )


NOT_EMPTY = _narrowed(min_length=1)
Text = Annotated[str, _narrowed(pattern=r"\S")]
Amount = Annotated[float, _narrowed(ge=0)]
Object = dict[str, Any]
TextsOrObject = Annotated[list[Text] | Object, GetPydanticSchema(_list_or_object)]
Time = Annotated[
    str,
    GetPydanticSchema(
        lambda source, build: core_schema.no_info_after_validator_function(
            _checked_time, build(source)
        ),
        lambda schema, build: {**build(schema), "format": "date-time"},
    ),
]


class Schemas(NamedTuple):
    """The entries that may be appended to a tool's logs."""

    by_type: Mapping[str, type]
    # For a type: the field and the value that make it ask for more, and the schema then.
    stricter: Mapping[str, tuple[str, str, type]] = {}
    # The types that only the tool itself may write, each with the reason that a caller is given.
    reserved: Mapping[str, str] = {}


@with_config(ConfigDict(strict=True, extra="allow", allow_inf_nan=False))
class Fields(TypedDict):
    pass
