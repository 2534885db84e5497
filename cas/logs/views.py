"""Filtered copies of a log, under logs/views/."""

import os
import re
from collections.abc import Iterable, Iterator

import msgspec
from blake3 import blake3

from ..model import operations
from ..model.errors import Rejected
from ..model.text import shortened
from ..reconcile.obstacles import Way
from ..store import disk, files, history
from ..store.handle import Store
from .names import LOGS, VIEWS
from .reading import Row

_LONGEST_NAME_BYTES = 200


class View(msgspec.Struct, frozen=True):
    file: str
    source: str
    entries: int


def write_view(store: Store, name: str, source: str, rows: Iterable[Row]) -> View:
    """Replace the view with these rows, whole or not at all."""
    root = store.root
    name = name.removesuffix(".jsonl")
    if not re.fullmatch(r"\w[\w .+=@-]*", name) or len(name.encode()) > _LONGEST_NAME_BYTES:
        raise Rejected(f"'{shortened(name)}' cannot name a view; use letters, digits, - and _")
    Way(root).check_name(f"{VIEWS}/{name}.jsonl")
    file = f"{VIEWS}/{name}.jsonl"
    target = os.path.realpath(f"{root}/{file}")
    if any(target == os.path.realpath(f"{root}/{log}") for log in (source, *LOGS.values())):
        raise Rejected(f"{file} is a log that must not be replaced; choose another name")
    if not os.path.isfile(f"{root}/{source}"):
        raise Rejected(f"there is no {source} to make a view of")
    entries = 0

    def lines() -> Iterator[bytes]:
        nonlocal entries
        old = files.status_of(location := f"{root}/{file}")
        size = left = old.st_size if old and files.is_file(old) else 0
        start = blake3()
        for row in rows:
            entries += 1
            yield (line := row.json + b"\n")
            if left > 0:
                start.update(line[:left])
                left -= len(line)
        # Somebody may have edited it. A view that only grows loses nothing.
        if size and history.exists(root) and files.hash_file(location, size) != start.hexdigest():
            _keep(store, file)

    disk.make_folders(f"{root}/{VIEWS}")
    # A view is no more readable than its source.
    disk.replace(f"{root}/{file}", lines(), os.stat(f"{root}/{source}").st_mode & 0o666 | 0o200)
    return View(file, source, entries)


def _keep(store: Store, file: str) -> None:
    from ..reconcile.writer import transaction

    with transaction(store, operations.VIEW) as txn:
        if held := txn.survey.look(file):
            txn.rescue(held)
