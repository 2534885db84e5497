"""The steps that give files their names, and carrying them out in a durable order."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from ..model.errors import Rejected
from . import disk, files
from .handle import Store
from .staging import Staging

# Writers hold the lock, so one name serves them all, and each removes what a crash left there.
_SPARE = ".ralph-cas-copy.tmp"


class Placing(Struct, frozen=True, gc=False):
    """A step that puts a file at a name, or removes the name."""

    target: str  # From the project's root.
    source: str | None  # Absolute. None removes the target.
    expected: os.stat_result | None  # What was at the target, and has been stored.
    movable: bool = False  # The source is a staged copy with no other use.


class Shaping(Struct, frozen=True, gc=False):
    """A step that needs no staged copy. It makes a link or a folder, or changes only a mode."""

    target: str
    expected: os.stat_result | None
    mode: int = 0
    link_to: bytes | None = None
    mtime_ns: int | None = None


class Action(Struct, frozen=True, gc=False, omit_defaults=True):
    """A change to the disk, as `repair` and its dry run report it."""

    # store: a copy in the store. write: a working file. remove: a working file or an object.
    # erase: purged content. rewrite: a log, a journal or the manifest.
    kind: Literal["store", "write", "remove", "erase", "rewrite"]
    path: str
    blake3: str | None = None


class Plan:
    """What a transaction will do to the disk, carried out by `prepare`, `install` and `swap`."""

    def __init__(self, store: Store, staging: Staging, *, is_rehearsal: bool = False) -> None:
        self.is_rehearsal = is_rehearsal  # It will only be listed, never carried out.
        self._store = store
        self._staging = staging
        self._installs: list[Placing] = []
        self._mends: list[Placing] = []
        self._swaps: list[Placing] = []
        self._shapings: list[Shaping] = []
        self.folder_modes: dict[str, int] = {}  # For those of the folders that must be made.
        self.opened_folders: dict[str, int] = {}  # Read-only ones, with a mode that lets us write.
        self._relied_on: set[str] = set()
        self._copied = False
        self.targets: set[str] = set()
        self.unsynced: list[str] = []
        self.actions: list[Action] = []

    def store_copy(self, step: Placing, action: Action | None = None) -> None:
        """Add a step that writes a stored copy.

        A new copy goes in before the commit. A damaged one is replaced only after the commit,
        which rescues its bytes.
        """
        (self._installs if step.expected is None else self._mends).append(step)
        self.targets.add(step.target)
        self.actions += [action] if action else []

    def name(self, step: Placing, action: Action | None = None) -> None:
        """Add a step that makes, replaces or removes a name after the commit."""
        self._swaps.append(step)
        self.targets.add(step.target)
        self.actions += [action] if action else []

    def shape(self, step: Shaping, action: Action) -> None:
        self._shapings.append(step)
        self.add(action)

    def add(self, action: Action) -> None:
        """Note a change. One that is not a step, such as an append, is made by its planner."""
        self.actions.append(action)
        self.targets.add(action.path)

    def leave(self, path: str) -> None:
        """Make no step for this name: it is another program's, and the commit calls for it."""
        self.targets.add(path)
        self.sync_folder_of(path)

    def sync_folder_of(self, path: str) -> None:
        """For a name that another program made, and that the commit will call for."""
        self._relied_on.add(path.rpartition("/")[0])

    def prepare(self) -> None:
        """Refuse what would fail, and make the folders and the bytes ready."""
        copies = [step for step in (*self._installs, *self._mends) if step.source]
        names: list[Placing | Shaping] = [
            *(step for step in self._swaps if step.source),
            *self._shapings,
        ]
        folders = _folders_of([*copies, *names])
        for folder in _folders_of(self._swaps).difference(self.opened_folders):
            # Failing here changes nothing; failing after the commit would leave work to finish.
            path = self._store.path(folder)
            if os.path.isdir(path) and not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        for step in self._swaps:
            if step.source and step.expected is None and step.target in folders:
                raise Rejected(f"{step.target} would be both a file and a folder")
        # Before the commit, so that whoever finishes it after a crash can write there too.
        for folder, mode in self.opened_folders.items():
            disk.set_mode(self._store.path(folder), mode)
        # Tracked files get theirs after the commit, or a failure would leave empty folders behind,
        # which the next snapshot would take for the user's work.
        self._make_folders(copies if self.folder_modes else [*copies, *names])
        # Bytes before names, or a power loss could leave a trusted name on an empty file.
        disk.sync_many(self.unsynced)
        self._staging.check_written_back()

    def install(self, *also: str) -> set[str]:
        """Put new copies in the store, durably, with the folders `also`. Returns their paths."""
        for step in self._installs:
            self._run(step)
        self._sync(_folders_of(self._installs) | self._relied_on | set(also))
        return {step.target for step in self._installs}

    def swap(self) -> bool:
        """Everything that comes after the commit. False if another program got in the way."""
        mended = [self._run(step) for step in self._mends]
        # A name may hold the last good bytes of a copy that was just mended.
        self._sync(_folders_of(self._mends))
        placed = [step for step in self._swaps if step.source]
        if self.folder_modes:
            for folder, mode in sorted(self.folder_modes.items()):
                if not os.path.lexists(path := self._store.path(folder)):
                    _make_folder(path, mode | 0o700)
            self._make_folders([*placed, *self._shapings])
        # First, as a folder may have to be closed before a file comes into it.
        swapped = [self._shape(step) for step in self._shapings]
        swapped += [self._run(step) for step in placed]
        self._sync(_folders_of([*placed, *self._shapings]))
        # Last, or a power loss could leave a slot with neither its old name nor its new one.
        removed = [step for step in self._swaps if step.source is None]
        swapped += [self._run(step) for step in removed]
        self._sync(_folders_of(removed))
        if self._copied:
            self._store.warn("hard links cannot be made here, so some names are copies")
        return all(mended) and all(swapped)

    def _make_folders(self, steps: Iterable[Placing | Shaping]) -> None:
        for folder in sorted(_folders_of(steps)):
            disk.make_folders(self._store.path(folder))

    def _sync(self, folders: set[str]) -> None:
        # Their parents too: whoever made a folder may have died before syncing it.
        for folder in list(folders):
            while folder and (folder := folder.rpartition("/")[0]) not in folders:
                folders.add(folder)
        paths = (self._store.path(folder).rstrip("/") for folder in sorted(folders, reverse=True))
        disk.sync_many(list(filter(os.path.isdir, paths)))

    def _run(self, step: Placing) -> bool:
        target = f"{self._store.root}/{step.target}"
        if step.source is None and step.expected and stat.S_ISDIR(step.expected.st_mode):
            try:
                disk.remove_folder(target)
            except OSError as error:  # Whatever has come into it since keeps it.
                if error.errno not in (errno.ENOTEMPTY, errno.ENOENT, errno.ENOTDIR):
                    raise
            return True
        if step.source is None:
            return _if_unchanged(step, target, None)
        if step.movable and step.expected is None:
            disk.rename(step.source, target)
            return True
        try:
            if step.expected is None:
                disk.link(step.source, target)  # Unlike a rename, this cannot replace a newcomer.
                return True
            disk.link(step.source, spare := self._staging.new_path())
            return _if_unchanged(step, target, spare)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in disk.NO_LINK:
                raise
        return self._copy(step, step.source, target)

    def _shape(self, step: Shaping) -> bool:
        target = self._store.path(step.target)
        now = files.status_of(target)
        # A folder's times move as this very plan fills it.
        is_folder = all(each and stat.S_ISDIR(each.st_mode) for each in (step.expected, now))
        if not (is_folder or files.same_content(step.expected, now)):
            return False
        if step.link_to is not None and step.expected:
            disk.symlink(step.link_to, spare := _spare_beside(target))
            disk.rename(spare, target)
        elif step.link_to is not None:
            disk.symlink(step.link_to, target)
        elif step.expected:
            disk.set_mode(target, step.mode)
        else:
            _make_folder(target, step.mode)
        if step.mtime_ns is not None:
            disk.set_time(target, step.mtime_ns)
        if step.link_to is None and os.access(target, os.R_OK):
            disk.sync(target)
        return True

    def _copy(self, step: Placing, source: str, target: str) -> bool:
        self._copied = True
        spare, status = _spare_beside(target), os.stat(source)
        try:
            disk.write_new(spare, files.file_chunks(source), stat.S_IMODE(status.st_mode))
            with suppress(PermissionError):  # A disk with no links may have no modes either.
                disk.set_mode(spare, stat.S_IMODE(status.st_mode))
                disk.set_time(spare, status.st_mtime_ns)
            disk.sync(spare)
            return _if_unchanged(step, target, spare)
        finally:
            with suppress(OSError):
                disk.remove(spare)


def _spare_beside(target: str) -> str:
    """A free name in the target's folder, which may be on another device than the store."""
    spare = f"{os.path.dirname(target)}/{_SPARE}"
    disk.remove_if_there(spare)
    return spare


def _make_folder(path: str, mode: int) -> None:
    disk.make_folder(path, mode)
    if (made := stat.S_IMODE(os.lstat(path).st_mode)) & 0o777 != mode:  # The umask took some.
        disk.set_mode(path, made & ~0o777 | mode)


def _if_unchanged(step: Placing, target: str, replacement: str | None) -> bool:
    if not files.same_content(step.expected, files.status_of(target)):
        return False
    if replacement is None:
        disk.remove(target)
    else:
        disk.rename(replacement, target)
    return True


def _folders_of(steps: Iterable[Placing | Shaping]) -> set[str]:
    return {step.target.rpartition("/")[0] for step in steps}
