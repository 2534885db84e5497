"""Filtered copies of a log, under logs/views/."""

import os
import re
from collections.abc import Iterable, Iterator

import msgspec

from ..model.errors import Rejected
from ..model.text import shortened
from ..store import disk
from .names import LOGS, VIEWS
from .rows import Row

_LONGEST_NAME_BYTES = 200


class View(msgspec.Struct, frozen=True):
    file: str
    source: str
    entries: int


def write_view(root: str, name: str, source: str, rows: Iterable[Row]) -> View:
    """Replace the view with these rows, whole or not at all."""
    name = name.removesuffix(".jsonl")
    if not re.fullmatch(r"\w[\w .+=@-]*", name) or len(name.encode()) > _LONGEST_NAME_BYTES:
        raise Rejected(f"'{shortened(name)}' cannot name a view; use letters, digits, - and _")
    file = f"{VIEWS}/{name}.jsonl"
    target = os.path.realpath(f"{root}/{file}")
    if any(target == os.path.realpath(f"{root}/{log}") for log in (source, *LOGS.values())):
        raise Rejected(f"{file} is a log that must not be replaced; choose another name")
    if not os.path.isfile(f"{root}/{source}"):
        raise Rejected(f"there is no {source} to make a view of")
    entries = 0

    def lines() -> Iterator[bytes]:
        nonlocal entries
        for row in rows:
            entries += 1
            yield row.json + b"\n"

    disk.make_folders(f"{root}/{VIEWS}")
    # A view is no more readable than its source.
    disk.replace(f"{root}/{file}", lines(), os.stat(f"{root}/{source}").st_mode & 0o666 | 0o200)
    return View(file, source, entries)
