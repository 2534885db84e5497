from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING

from ..model.errors import Rejected
from ..store import history
from .base import Verbs, verb

if TYPE_CHECKING:
    from ..logs.json_values import Given as Fields
    from ..model.state import Rescue
    from ..slots.get import Written
    from ..slots.listing import Item
    from ..slots.promote import Tag
    from ..slots.put import Stored
    from ..slots.sources import Given
    from ..store.handle import Progress


class SlotVerbs(Verbs):
    @verb
    def put(
        self,
        source: Given,
        slot: str | None = None,
        *,
        ext: str | None = None,
        kind: str | None = None,
        note: str | None = None,
        meta: Mapping[str, str] | None = None,
        inputs: Sequence[str] = (),
        log: Fields | None = None,
        no_ref_consent: str | None = None,
        move: bool = False,
        force_overwrite: bool = False,
        progress: Progress | None = None,
    ) -> list[Stored]:
        """Store a file, a folder, a list of them, bytes or a binary stream, in one commit."""
        from ..slots.put import Options, put
        from ..slots.sources import gather

        sources = gather(self._store, source, slot, ext)
        entries = None
        if log is not None or no_ref_consent is not None:
            from ..logs.with_put import PutEntries

            if log is not None and len(sources) > 1:
                raise Rejected("a log entry describes one take; put the files one at a time")
            entries = PutEntries(log, no_ref_consent)
        refs = [inputs] if isinstance(inputs, str) else inputs
        options = Options(kind, note, meta, refs, move, force_overwrite)
        return put(self._store, sources, options, progress, entries)

    @verb
    def promote(self, slot: str | os.PathLike[str], version: int | str | None = None) -> Stored:
        """Make a version current: a slot with a number or tag, or `a@v2`, or a .vN file's path."""
        from ..slots.promote import promote

        return promote(self._store, os.fspath(slot), None if version is None else str(version))

    @verb
    def tag(self, ref: str, name: str, *, delete: bool = False) -> Tag:
        """Name a version. A tagged version is never purged."""
        from ..slots.promote import tag

        return tag(self._store, ref, name, delete=delete)

    @verb
    def ls(self, pattern: str | None = None) -> list[Item]:
        """Slots and tracked files."""
        from ..slots.listing import items

        return items(history.read_state(self._store), pattern)

    @verb
    def rescued(self, pattern: str | None = None) -> list[Rescue]:
        """Bytes that were in the store's way, which `get` reads by their hash."""
        from ..slots.listing import rescued

        return rescued(history.read_state(self._store), pattern)

    @verb
    def get(self, ref: str) -> bytes:
        """A version's bytes, checked. `export` does the same in bounded memory."""
        from ..slots.get import locate, read

        return read(self._store, *locate(self._store, ref))

    @verb
    def export(self, ref: str, to: str | os.PathLike[str] | IO[bytes]) -> Written:
        """Write a version's bytes, checked, to a path or a binary stream."""
        from ..slots.get import locate, save, stream

        if isinstance(to, str | os.PathLike):
            return save(self._store, *locate(self._store, ref), os.fspath(to))
        return stream(self._store, *locate(self._store, ref), to)
