"""Downloading content, and moving it into the vault.

What arrives waits in tmp/fetched/: raw content under its hash, and entries one after another in
files of their own. The folder outlives a pull that fails or is killed, so the next one fetches only
the rest. An entry goes into the vault as it came, once it has been decoded and checked.
"""

import fcntl
import os
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from ..encoding.blocks import Undecodable
from ..encoding.entry import MAX_DEPTH, Entry, find_chain, read_chain
from ..model.refs import all_series
from ..model.state import Slot, State, Tracked
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import disk, files
from ..store.files import Chunks, Tick
from ..store.handle import Progress
from ..store.layout import Layout
from ..store.staging import Staged
from ..store.vault import Mismatch, StagedVault, checked
from ..store.vault.packs import PACKED_BELOW_BYTES, EntryReader
from ..store.workers import map_files
from . import content
from .backend import Backend
from .content import Place
from .decoding import Reader
from .transfers import run_all

_ENTRIES = ".entries"
_Piece = tuple[str, Place, Iterable[bytes]]


def has_fetched(root: str) -> bool:
    return os.path.isdir(folder := Layout(root).fetched) and bool(os.listdir(folder))


class _Arrived(NamedTuple):
    """An entry that has been downloaded, and not decoded yet."""

    path: str
    offset: int
    base: str | None
    place: Place | None  # None if an earlier pull fetched it.


class _WithFetched(StagedVault):
    """What was fetched comes first, since a copy that the vault has of it is damaged."""

    def _staged(self, digest: str) -> Staged | None:
        return self.survey.staged.get(digest)


class Receiver:
    def __init__(self, writer: Writer, backend: Backend) -> None:
        self._writer = writer
        self._survey = writer.survey
        self._backend = backend
        self._modes: dict[str, tuple[int, ...]] = {}
        # One thread at a time unpacks, since several would only compete for the GIL.
        self._one_unpacker = threading.Lock()
        self._folder = writer.store.layout.fetched
        self._vault = _WithFetched(writer.survey)
        self._descriptor: int | None = None
        self._keeps = False
        self._state = State()
        self._entries = EntryReader()
        self._unproved: dict[str, _Arrived] = {}
        self._received: dict[str, int] = {}  # Sizes, by digest.
        self.offered: set[str] = set()  # What the remote lists, sound or not.

    @property
    def objects(self) -> int:
        return len(self._received)

    @property
    def bytes(self) -> int:
        return sum(self._received.values())

    def __enter__(self) -> "Receiver":
        """Lock the folder, which keeps a sweep of tmp/ and any other pull out of it."""
        with suppress(OSError):
            with suppress(FileExistsError):
                disk.make_folder(self._folder, 0o700)
            self._descriptor = os.open(self._folder, os.O_RDONLY)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._keeps = os.path.samestat(os.fstat(self._descriptor), os.stat(self._folder))
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._keeps:
            with suppress(OSError):
                (disk.remove_folder if error else disk.remove_tree)(self._folder)
        if self._descriptor is not None:
            os.close(self._descriptor)

    def content(self, digest: str) -> Chunks | None:
        """Good bytes that are in the vault, or have been fetched."""
        if digest in self._survey.staged:
            return self._vault.chunks(digest)
        return self._vault.sound_chunks(digest)

    def fetch(self, state: State, digests: Iterable[str], progress: Progress | None) -> set[str]:
        """Stage those that are not here. Returns those of which there is no good copy."""
        # One listing is far quicker than looking for each of many digests that are not there.
        here = {*self._vault.digests(), *self._survey.staged}
        wanted = [d for d in digests if d not in here or self.content(d) is None]
        if not wanted:
            return set()
        self._state, self._modes, staged = state, _modes(state), self._survey.staged
        self._resume(wanted)
        if wanted := [digest for digest in wanted if digest not in staged]:
            inventory = content.take_inventory(self._backend, None)
            self.offered.update(inventory.places)
            reader = Reader(self._backend, inventory, content.known_sizes(state), self.content)
            self._download_all(reader, wanted, progress)
            self._prove_all(reader, wanted, progress)
        self._take_from_working_files(state, set(wanted) - staged.keys())
        return set(wanted) - staged.keys()

    def _resume(self, wanted: list[str]) -> None:
        """Take up what an earlier pull fetched. It was never synced, so it is checked again."""
        names = set(os.listdir(self._folder) if self._keeps else ())
        folder = self._writer.store.layout.relative(self._folder)
        raw = (f"{folder}/{digest}" for digest in names.intersection(wanted))
        for seen in self._survey.look_at_all(raw).values():
            if seen.path == f"{folder}/{seen.digest}":
                path = self._writer.store.path(seen.path)
                mode = self._narrow(path, seen.digest)
                staged = Staged(seen.digest, seen.status.st_size, [path], [mode])
                self._survey.staged[seen.digest] = staged
        still_wanted = set(wanted) - self._survey.staged.keys()
        for path in (f"{self._folder}/{name}" for name in names if name.endswith(_ENTRIES)):
            offset = 0
            with suppress(Undecodable, OSError):
                while True:
                    header = Entry(partial(files.read_at, path), offset).header
                    if header.digest in still_wanted:
                        self._unproved[header.digest] = _Arrived(path, offset, header.base, None)
                    offset += header.stored_size

    def _modes_of(self, digest: str) -> tuple[int, ...]:
        return self._modes.get(digest, (0o400,))

    def _narrow(self, path: str, digest: str) -> int:
        found = os.stat(path).st_mode & 0o777
        if (mode := self._modes_of(digest)[0] & found) != found:
            disk.set_mode(path, mode)
        return mode

    def _keep(self, path: str, name: str) -> str:
        if not self._keeps:
            return path
        disk.rename(path, kept := f"{self._folder}/{name}")
        return kept

    def _offer_raw(self, staged: Staged) -> None:
        kept = self._keep(staged.copies[0], staged.digest)
        self._survey.offer(replace(staged, copies=[kept, *staged.copies[1:]]))

    def _may_build_on(self, base: str | None) -> bool:
        return not base or base in self._state.objects

    def _download_all(self, reader: Reader, wanted: list[str], progress: Progress | None) -> None:
        """The likeliest copy of each digest, with one request for each of the remote's files."""
        chosen = []
        for digest in (digest for digest in wanted if digest not in self._unproved):
            places = (place for place in reader.places(digest) if self._may_build_on(place.base))
            chosen += [(digest, place) for place in islice(places, 1)]
        groups = content.by_file(chosen)
        sizes = (sum(place.size for _, place in group) for group in groups)
        work = (partial(self._download, reader, group) for group in groups)
        run_all(list(zip(work, sizes, strict=True)), progress)

    def _download(self, reader: Reader, group: list[tuple[str, Place]], tick: Tick) -> None:
        pieces, staging = content.read_group(self._backend, group), self._writer.staging
        small, raw_count = [], 0
        with self._one_unpacker if len(group) > 1 else nullcontext():
            for digest, place, chunks in pieces:
                if place.base is None:
                    raw_count += 1
                    staged = staging.copy_stream(chunks, self._modes_of(digest), tick)
                    if staged.digest == digest:
                        self._offer_raw(staged)
                        self._received[digest] = place.size
                    else:
                        reader.bad.add((digest, place))
                elif self._state.objects[digest].size < PACKED_BELOW_BYTES:
                    small.append((digest, place, chunks))
                else:
                    self._write_entries([(digest, place, chunks)], self._modes_of(digest)[0], tick)
            if small:
                self._write_entries(small, 0o400, tick)
            if raw_count > 1:
                staging.write_back(raw_count)

    def _write_entries(self, pieces: list[_Piece], mode: int, tick: Tick) -> None:
        """Write entries into one file, in their pack's order, so that only the last can be cut."""
        pieces.sort(key=lambda piece: piece[1].start)
        stored = chain.from_iterable(chunks for _, _, chunks in pieces)
        if pieces[1:]:
            stored = chain([b"".join(stored)])
        written = self._writer.staging.copy_stream(stored, [mode], tick)
        path, offset = self._keep(written.copies[0], written.digest + _ENTRIES), 0
        for digest, place, _ in pieces:
            self._unproved[digest] = _Arrived(path, offset, place.base, place)
            offset += place.size

    def _prove_all(self, reader: Reader, wanted: list[str], progress: Progress | None) -> None:
        """Decode what has arrived, bases first, and try every other way for what fails."""
        staged, unproved, objects = self._survey.staged, self._unproved, self._state.objects
        left = [digest for digest in wanted if digest not in staged]
        for rounds_left in reversed(range(MAX_DEPTH + 2)):
            # What still waits in the last round is part of a loop, or of too long a chain.
            bases = set(left) if rounds_left else set()
            waits = {d for d in left if d in unproved and unproved[d].base in bases}
            ready, left = [d for d in left if d not in waits], [d for d in left if d in waits]
            jobs = [(d, objects[d].size) for d in ready if self._can_prove(d)]
            for (digest, _), proved in zip(jobs, map_files(self._prove, jobs), strict=True):
                place = unproved[digest].place
                if proved:
                    self._survey.offer(proved)
                    self._received.update({digest: place.size} if place else {})
                elif place:
                    reader.bad.add((digest, place))
            others = (digest for digest in ready if digest not in staged)
            work = [(partial(self._fetch_raw, reader, d), objects[d].size) for d in others]
            run_all(work, progress)
        unproved.clear()

    def _can_prove(self, digest: str) -> bool:
        if (arrived := self._unproved.get(digest)) is None:
            return False
        base = arrived.base
        return not base or (self._may_build_on(base) and self.content(base) is not None)

    def _prove(self, digest: str, tick: Tick) -> Staged | None:
        """Decode an entry, straight into its working file if it needs one. Any worker may."""
        arrived, blob = self._unproved[digest], self._state.objects[digest]
        modes, staging = self._modes_of(digest), self._writer.staging
        try:
            entry = self._entries.at(arrived.path, arrived.offset)
            header, base = entry.header, arrived.base or None
            if (header.digest, header.size, header.base) != (digest, blob.size, base):
                return None
            entry.check()
            bases = find_chain(base, self._vault.find) if base else {}
            chunks = checked(entry.decode(read_chain(bases) if bases else ()), digest, tick)
            if blob.slot or len(bases) > MAX_DEPTH:
                return staging.copy_stream(chunks, modes)
            if modes[1:]:
                copies = staging.copy_stream(chunks, modes[1:]).copies
            else:
                copies = []
                deque(chunks, maxlen=0)
        except (Undecodable, Mismatch):
            return None
        if blob.size >= PACKED_BELOW_BYTES:  # The vault will take this very file.
            if os.stat(arrived.path).st_size != header.stored_size:
                return None
            self._narrow(arrived.path, digest)
        return Staged(digest, blob.size, [arrived.path, *copies], modes, arrived.offset, base)

    def _fetch_raw(self, reader: Reader, digest: str, tick: Tick) -> None:
        """Download content whole. Its bases are never written, as one may have been purged."""
        for attempt in reader.copies(digest):
            with suppress(Mismatch):
                staged = self._writer.staging.copy_stream(attempt, self._modes_of(digest), tick)
                self._offer_raw(staged)
                self._received[digest] = staged.size
                return

    def _take_from_working_files(self, state: State, digests: set[str]) -> None:
        """If only the store was lost, the working files may hold content that the remote lacks."""
        for series in all_series(state) if digests else ():
            for take in (take for take in series.versions if take.blake3 in digests):
                path = series.file_of(take) if isinstance(series, Slot) else series.name
                if path and (seen := self._survey.look(path)) and seen.digest == take.blake3:
                    self._survey.stage(self._writer.staging, self._writer.store.path(path))

    def deposit(self, txn: Transaction, digests: Iterable[str]) -> None:
        """Plan a place in the vault for what was fetched of these."""
        here = set(txn.vault.digests())
        for digest in digests:
            staged = self._survey.staged.get(digest)
            if staged and not (digest in here and txn.vault.is_sound(digest)):
                txn.vault.add(staged)
            else:
                txn.vault.rely_on(digest)


def _modes(state: State) -> dict[str, tuple[int, ...]]:
    """The vault copy's mode, and a second where an object or a working file will want one."""
    modes: dict[str, tuple[int, ...]] = {}
    for series in all_series(state):
        for take in (take for take in series.versions if not take.purged):
            owner = state.objects[take.blake3].slot
            if isinstance(series, Tracked):
                is_file = take.kind == "file" and not series.deleted
                has_use, mode = not owner and take is series.current and is_file, take.own_mode
            else:
                has_use, mode = owner == series.name, take.mode
            known = modes.get(take.blake3, (0o444,))
            second = known[1:] or ((mode,) if has_use else ())
            modes[take.blake3] = (known[0] & take.mode | 0o400, *second)
    return modes
