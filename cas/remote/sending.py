"""Uploading content, from whichever local copy matches its hash."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

from ..model.errors import Damaged
from ..model.modes import READERS
from ..model.refs import holders, label
from ..model.state import State
from ..store import files
from ..store.copies import Mismatch, checked, homes
from ..store.files import Tick
from ..store.handle import Progress
from ..store.layout import object_path, vault_path
from . import content
from .backend import Backend
from .content import Members
from .transfers import Transfer, run_all


class NoGoodCopy(Damaged):
    """Content that history names cannot be sent."""


class Sender:
    def __init__(self, root: str, state: State, backend: Backend) -> None:
        self._root = root
        self._state = state
        self._backend = backend

    def send(
        self, digests: Iterable[str], packs: Iterable[Members], progress: Progress | None
    ) -> None:
        """Upload these digests, and write these packs again as they were."""
        sized = [(digest, self._state.objects[digest].size) for digest in digests]
        small = (each for each in sized if each[1] < content.LOOSE_FROM_BYTES)
        transfers: list[Transfer] = [
            (partial(self._send_pack, members), sum(size for _, size in members))
            for members in (*packs, *content.into_packs(small))
        ]
        transfers += [
            (partial(self._send_loose, digest, size), size)
            for digest, size in sized
            if size >= content.LOOSE_FROM_BYTES
        ]
        run_all(transfers, progress)

    def _send_loose(self, digest: str, size: int, tick: Tick) -> None:
        for path, mode in self._copies(digest, size):
            try:
                source = partial(_read_checked, path, digest)
                return self._backend.write(content.loose_key(digest), source, size, mode, tick)
            except Mismatch:
                continue
        raise self._lost(digest)

    def _send_pack(self, members: Members, tick: Tick) -> None:
        key, index = content.pack_index(members)
        parts, readers = [index], 0o444
        for digest, size in members:
            data, mode = self._small(digest, size)
            parts.append(data)
            readers &= mode
        data = b"".join(parts)
        self._backend.write(key, lambda: [data], len(data), readers)
        tick(len(data) - len(index))

    def _small(self, digest: str, size: int) -> tuple[bytes, int]:
        for path, mode in self._copies(digest, size):
            try:
                return b"".join(map(bytes, _read_checked(path, digest))), mode
            except Mismatch:
                continue
        raise self._lost(digest)

    def _copies(self, digest: str, size: int) -> Iterator[tuple[str, int]]:
        """Each file that may hold the bytes, and the mode for a copy of it."""
        vault, mode = vault_path(digest), 0o400
        for path in homes(self._state, digest):
            status = files.status_of(location := f"{self._root}/{path}")
            if not (status and files.is_file(status) and status.st_size == size):
                continue
            if path == vault:
                # Only the vault's mode is known to allow for the folders around the source.
                mode |= status.st_mode & READERS
                yield from ((twin, mode) for twin in self._likely_cached(digest, size))
            yield location, mode

    def _likely_cached(self, digest: str, size: int) -> Iterator[str]:
        """A large vault copy leaves memory once it is written. Its object is a working file."""
        location = f"{self._root}/{object_path(digest)}"
        status = files.status_of(location) if size >= content.LOOSE_FROM_BYTES else None
        if status and status.st_size == size and os.access(location, os.R_OK):
            yield location

    def _lost(self, digest: str) -> NoGoodCopy:
        names = [label(*each) for each in holders(self._state, digest) if not each[1].purged]
        return NoGoodCopy(
            f"no good copy of {names[0] if names else digest[:16]} is left, so no history was "
            "pushed; `ralph-cas verify` names the way out"
        )


def _read_checked(path: str, digest: str) -> Iterator[bytes | memoryview]:
    return checked(files.file_chunks(path), digest)
