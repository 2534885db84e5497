"""The vault's packs, as one index from digests to the places of their entries."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...encoding.blocks import Undecodable
from ...encoding.entry import Entry
from ...encoding.pack import Pack
from .. import files
from ..survey import Survey

# Larger content gets a file of its own.
PACKED_BELOW_BYTES = 1 << 20
PACK_BYTES = 8 << 20
SUFFIX = ".pack"
# After this many searches of every pack, one table of them all is quicker.
_SEARCHES_BEFORE_TABLE = 200
_FIRST_READ_BYTES = 16 << 10


class Place(NamedTuple):
    """Where an entry starts. `path` is from the project's root."""

    path: str
    offset: int


class Packs:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.folder = survey.layout.relative(f"{survey.layout.vault}/packs")
        self._open: dict[str, Pack] | None = None
        self._statuses: dict[str, os.stat_result] = {}
        self._table: dict[str, list[Place]] | None = None
        self._searches = 0

    def all(self) -> dict[str, Pack]:
        if self._open is None:
            self._statuses = self._list()
            opened = ((path, self._index(path, status)) for path, status in self._statuses.items())
            self._open = {path: pack for path, pack in opened if pack is not None}
        return self._open

    def status(self, path: str) -> os.stat_result:
        return self._statuses[path]

    def refresh(self) -> bool:
        """Look again, since a writer may have added or merged packs. True if one has."""
        if self._open is not None and self._list().keys() == self._statuses.keys():
            return False
        self.forget()
        return True

    def forget(self) -> None:
        self._open = self._table = None

    def places(self, digest: str) -> list[Place]:
        if (table := self._table) is not None:
            return table.get(digest, [])
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_TABLE:
            return self.table().get(digest, [])
        packs = self.all().items()
        return [Place(path, offset) for path, pack in packs for offset in pack.offsets(digest)]

    def table(self) -> dict[str, list[Place]]:
        if self._table is None:
            table: dict[str, list[Place]] = {}
            for path, pack in self.all().items():
                for digest, offset in pack:
                    table.setdefault(digest, []).append(Place(path, offset))
            self._table = table
        return self._table

    def members(self, path: str) -> Iterator[tuple[str, Place]]:
        """In the order in which they lie in the pack."""
        rows = sorted(self.all()[path], key=lambda row: row[1])
        return ((digest, Place(path, offset)) for digest, offset in rows)

    def _list(self) -> dict[str, os.stat_result]:
        names: list[str] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(self._survey.layout.path(self.folder))
        paths = sorted(f"{self.folder}/{name}" for name in names if name.endswith(SUFFIX))
        statuses = ((path, self._survey.status(path)) for path in paths)
        return {path: status for path, status in statuses if status and files.is_file(status)}

    def _index(self, path: str, status: os.stat_result) -> Pack | None:
        """An index is read once for each state of its file, however many vaults ask."""
        key, known = files.fingerprint(status), self._survey.pack_indexes
        if key not in known:
            read = partial(files.read_at, self._survey.layout.path(path))
            try:
                known[key] = Pack(read, status.st_size)
            except OSError as error:
                self._survey.note_failure(path, error)
                return None
        pack = known[key]
        assert isinstance(pack, Pack)
        return pack


def entry_at(location: str, offset: int) -> Entry:
    return EntryReader().at(location, offset)


class EntryReader:
    """Opens a file once for a run of entries in it. Any worker may use it."""

    def __init__(self) -> None:
        self._last: tuple[str, files.OpenFile] | None = None

    def at(self, location: str, offset: int) -> Entry:
        """An entry outlives its file's name: a small one is read whole, a large one stays open."""
        if (last := self._last) is None or last[0] != location:
            last = self._last = location, files.OpenFile(location)
        read = last[1].read
        entry = Entry(read, offset, start := read(offset, _FIRST_READ_BYTES))
        if entry.header.stored_size <= 2 * PACKED_BELOW_BYTES:
            entry.read_whole(start)
        return entry


def is_whole(entry: Entry) -> bool:
    with suppress(Undecodable):
        entry.check()
        return True
    return False
