"""Reading which files a manifest lists, in each of Ralphy's three shapes and in our own."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from msgspec import Struct
from pydantic import BaseModel, Field, ValidationError

from ...model.names import path_fault
from ...model.state import State
from ...model.times import format_time, parse_time
from .logged_paths import project_path

_Model = TypeVar("_Model", bound=BaseModel)


class Row(BaseModel):
    version: Annotated[int, Field(ge=1, lt=10**9)]
    file: str | None = None
    created: Any = None
    blake3: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    size: Annotated[int, Field(ge=0, lt=1 << 62)] = 0
    note: str | None = None
    meta: dict[str, str] | None = None
    demoted_from: int | None = None
    tags: list[str] = []
    purged: bool = False


class Entry(BaseModel):
    kind: str | None = None
    current: str | None = None
    path: str | None = None
    generated_at: Any = Field(None, alias="generatedAt")
    promoted: Any = None
    versions: list[Row] = []


class _Asset(BaseModel):
    type: str | None = None
    file: str | None = None
    created_at: Any = Field(None, alias="createdAt")


class Listing(Struct):
    """A file that a manifest calls a slot's current one."""

    path: str
    name: str | None
    kind: str | None
    created: dict[str, str]  # By path, for it and its .vN files.


def read_entry(entry: object) -> Entry | None:
    return _valid(Entry, entry)


def inside(root: str, text: str | None) -> str | None:
    path = project_path(root, text) if text else None
    return path if path and not path_fault(path) else None


def time_of(value: object) -> str | None:
    moment = parse_time(value)
    return format_time(moment) if moment else None


def slot_listing(root: str, name: str, raw: object) -> Listing | None:
    entry = read_entry(raw)
    if entry is None or not (path := inside(root, entry.current) or inside(root, entry.path)):
        return None
    times = {inside(root, row.file): row.created for row in entry.versions}
    return Listing(path, name, entry.kind, _times({path: entry.generated_at, **times}))


def listings(root: str, state: State) -> Iterator[Listing]:
    for name, raw in state.foreign.items():
        if listing := slot_listing(root, name, raw):
            yield listing
    assets = state.summary.foreign_top.get("assets")
    for raw in assets if isinstance(assets, list) else ():
        if (asset := _valid(_Asset, raw)) and (path := inside(root, asset.file)):
            yield Listing(path, None, asset.type, _times({path: asset.created_at}))


def _times(given: dict[str | None, Any]) -> dict[str, str]:
    return {path: time for path, value in given.items() if path and (time := time_of(value))}


def _valid(model: type[_Model], value: object) -> _Model | None:
    """An entry that cannot be read lists no file, and is still kept in the manifest as it is."""
    try:
        return model.model_validate(value)
    except ValidationError:
        return None
