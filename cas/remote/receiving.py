"""Downloading content, and moving it into the vault.

Each object that matches its hash waits in tmp/fetched/ under that hash. The folder outlives a pull
that fails or is killed, so the next one fetches only the rest.
"""

import fcntl
import os
import threading
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial

from msgspec.structs import replace

from ..model.refs import all_series
from ..model.state import Slot, State, Tracked
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import disk
from ..store.files import Chunks, Tick
from ..store.handle import Progress
from ..store.layout import Layout
from ..store.staging import Staged
from ..store.vault import StagedVault
from . import content
from .backend import Backend
from .content import Place
from .transfers import run_all


def has_fetched(root: str) -> bool:
    return os.path.isdir(folder := Layout(root).fetched) and bool(os.listdir(folder))


class Receiver:
    def __init__(self, writer: Writer, backend: Backend) -> None:
        self._writer = writer
        self._survey = writer.survey
        self._backend = backend
        self._modes: dict[str, tuple[int, ...]] = {}
        # Threads that make small files only fight over the GIL.
        self._one_unpacker = threading.Lock()
        self._folder = writer.store.layout.fetched
        self._vault = StagedVault(writer.survey)
        self._descriptor: int | None = None
        self._keeps = False
        self.objects = self.bytes = 0
        self.offered: set[str] = set()  # What the remote lists, sound or not.

    def __enter__(self) -> "Receiver":
        """A sweep of tmp/ spares the folder while it is locked. A second pull does without it."""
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
        wanted = [digest for digest in digests if self.content(digest) is None]
        if not wanted:
            return set()
        self._modes = _modes(state)
        self._resume(wanted)
        wanted = [digest for digest in wanted if digest not in self._survey.staged]
        if not wanted:
            return set()
        inventory = content.take_inventory(self._backend, None)
        untried = {d: inventory.find(d, state.objects[d].size) for d in wanted}
        self.offered.update(inventory.places)
        staged = self._survey.staged
        while batch := [(d, left.pop()) for d, left in untried.items() if left and d not in staged]:
            groups = content.by_file(batch)
            sizes = (sum(place.size for _, place in group) for group in groups)
            work = (partial(self._download, group) for group in groups)
            run_all(list(zip(work, sizes, strict=True)), progress)
        received = [staged[digest].size for digest in wanted if digest in staged]
        self.objects += len(received)
        self.bytes += sum(received)
        self._take_from_working_files(state, set(wanted) - staged.keys())
        return set(wanted) - staged.keys()

    def _resume(self, wanted: list[str]) -> None:
        """Take up what an earlier pull fetched. It was never synced, so it is hashed again."""
        kept = set(os.listdir(self._folder)).intersection(wanted) if self._keeps else ()
        folder = self._writer.store.layout.relative(self._folder)
        for seen in self._survey.look_at_all(f"{folder}/{digest}" for digest in kept).values():
            if seen.path == f"{folder}/{seen.digest}":
                path = self._writer.store.path(seen.path)
                mode = self._modes.get(seen.digest, (0o400,))[0] & seen.status.st_mode
                if mode != seen.status.st_mode & 0o777:
                    disk.set_mode(path, mode)
                staged = Staged(seen.digest, seen.status.st_size, [path], [mode])
                self._survey.staged[seen.digest] = staged

    def _keep(self, staged: Staged) -> Staged:
        if not self._keeps:
            return staged
        disk.rename(staged.copies[0], path := f"{self._folder}/{staged.digest}")
        return replace(staged, copies=[path, *staged.copies[1:]])

    def _download(self, group: list[tuple[str, Place]], tick: Tick) -> None:
        pieces = content.read_group(self._backend, group)
        with self._one_unpacker if len(group) > 1 else nullcontext():
            for digest, chunks in pieces:
                modes = self._modes.get(digest, (0o400,))
                staged = self._writer.staging.copy_stream(chunks, modes, tick)
                if staged.digest == digest:
                    self._survey.offer(self._keep(staged))
            if len(group) > 1:
                self._writer.staging.write_back(len(group))

    def _take_from_working_files(self, state: State, digests: set[str]) -> None:
        """After the store alone was lost, these may hold what the remote does not."""
        for series in all_series(state) if digests else ():
            for take in (take for take in series.versions if take.blake3 in digests):
                path = series.file_of(take) if isinstance(series, Slot) else series.name
                if path and (seen := self._survey.look(path)) and seen.digest == take.blake3:
                    self._survey.stage(self._writer.staging, self._writer.store.path(path))

    def deposit(self, txn: Transaction, digests: Iterable[str]) -> None:
        """Plan a place in the vault for what was fetched of these."""
        for digest in digests:
            if (staged := self._survey.staged.get(digest)) and not txn.vault.is_sound(digest):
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
                has_use = not owner and take is series.current and not series.deleted
            else:
                has_use = owner == series.name
            known = modes.get(take.blake3, (0o444,))
            second = known[1:] or ((take.mode,) if has_use else ())
            modes[take.blake3] = (known[0] & take.mode | 0o400, *second)
    return modes
