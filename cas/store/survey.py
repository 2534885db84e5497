"""What is on the disk. Each inode is read once, whether to hash it or to copy it too."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from functools import cache

from blake3 import blake3
from msgspec import Struct

from ..model.names import folders_above, split_name
from ..model.records import FileKind
from . import files
from .files import Changing, Fingerprint, Tick, fingerprint
from .handle import Progress
from .layout import Layout
from .staging import Staged, Staging
from .twins import hash_if_equal
from .workers import map_files

READ_ONLY = 0o444
READ_AND_RUN = 0o555
_File = tuple[str, os.stat_result]
# These are troubles of one path, which must not stop the work on all the others.
_NO_ACCESS = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG)
_KINDS: dict[int, FileKind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


def kind_on_disk(status: os.stat_result | None) -> FileKind | None:
    """None for nothing at all, and for a socket, a pipe or a device."""
    return _KINDS.get(stat.S_IFMT(status.st_mode)) if status else None


class Seen(Struct, frozen=True, gc=False):
    path: str
    status: os.stat_result
    digest: str  # Empty for what is not a regular file, or cannot be read off the disk.
    content: bytes | None = None  # Of a link or a folder that `Survey.entry` saw, with its digest.

    @property
    def kind(self) -> FileKind | None:
        return kind_on_disk(self.status)

    @property
    def size(self) -> int:
        return self.status.st_size if self.content is None else len(self.content)

    def holds(self, digest: str, size: int | None = None) -> bool:
        """Where the content was not read, a regular file of the given size passes."""
        if self.digest or size is None:
            return self.digest == digest
        return stat.S_ISREG(self.status.st_mode) and self.status.st_size == size


class Copied(Struct, frozen=True, gc=False):
    """A file's staged copies, its status once they were made, and who may read it."""

    staged: Staged
    status: os.stat_result
    mode: int


class Privacy:
    """Who may read a stored copy: no one who could not read its source."""

    def __init__(self, root: str) -> None:
        self._root = root + "/"
        self._group = os.getegid()
        self._masks: dict[str, int] = {}

    def mode_for(self, path: str, status: os.stat_result) -> int:
        """The file's permissions, less those that its folders deny."""
        return self._for_our_group(status) & self._mask(path.rpartition("/")[0]) | 0o400

    def _for_our_group(self, status: os.stat_result) -> int:
        mode = status.st_mode & 0o777
        # The copy will belong to our group, whose members may be strangers to the source.
        return mode if status.st_gid == self._group else mode & (0o707 | (mode & 0o7) << 3)

    def _mask(self, folder: str) -> int:
        mask = self._masks.get(folder)
        if mask is None:
            mask, above = 0o777, os.path.realpath(folder or "/")
            # The folders above the project guard the store as well.
            while not self._root.startswith(above.rstrip("/") + "/"):
                mode = self._for_our_group(os.stat(above))
                mask &= 0o700 | (0o070 if mode & 0o010 else 0) | (0o007 if mode & 0o001 else 0)
                above = os.path.dirname(above)
            self._masks[folder] = mask
        return mask


class Survey:
    def __init__(self, root: str) -> None:
        self.root = root
        self.layout = Layout(root)
        self.gone: set[str] = set()  # In a dry run, the paths that would be gone by now.
        self.privacy = Privacy(root)
        self.digests: dict[Fingerprint, str] = {}
        self.staged: dict[str, Staged] = {}  # By digest. The first copy of each is for the vault.
        # By digest and mode, second copies that wait to become an object or a working file.
        self.spares: dict[tuple[str, int], str] = {}
        # Why each of these paths could not be looked at. It may exist, whatever `look` said.
        self.unreadable: dict[str, str] = {}
        # What the vault has learnt, which holds for as long as `digests` does.
        self.pack_indexes: dict[Fingerprint, object] = {}
        self.decoded: set[object] = set()
        self.rehearsed: set[str] = set()  # In a dry run, the digests that would be stored by now.
        self._locked_here = files.locked_here()
        self._listings: dict[Fingerprint, dict[str, list[str]]] = {}

    def status(self, path: str) -> os.stat_result | None:
        try:
            return None if path in self.gone else files.status_of(f"{self.root}/{path}")
        except OSError as error:
            if error.errno not in _NO_ACCESS:
                raise
            self.unreadable[path] = os.strerror(error.errno)
            return None

    def look(self, path: str) -> Seen | None:
        status = self.status(path)
        if status is None:
            return None
        digest = self.digests.get(fingerprint(status))
        if digest is None and (digest := self._hash(path, status)):
            self.digests[fingerprint(status)] = digest
        return None if digest is None else Seen(path, status, digest)

    def folder_modes(self, path: str) -> tuple[int, ...] | None:
        """Those of the folders above a path. None if one is missing, or is a link or a file."""
        modes = []
        for folder in folders_above(path):
            status = self.status(folder)
            if not (status and stat.S_ISDIR(status.st_mode)):
                return None
            modes.append(status.st_mode & 0o777)
        return tuple(modes)

    def folder_modes_now(self) -> Callable[[str], tuple[int, ...] | None]:
        """`folder_modes` for many paths at one time, which looks at each folder only once."""
        in_folder = cache(self.folder_modes)
        return lambda path: in_folder(path[: path.rfind("/") + 1])

    def own_status(self, path: str) -> os.stat_result | None:
        """Like `status`, but what lies behind a symbolic link is not at this path."""
        status = self.status(path)
        return status if status and self.folder_modes(path) is not None else None

    def entry(self, path: str) -> Seen | None:
        """What is at a tracked path. Unlike `look`, it gives a link or a folder a digest too."""
        status = self.own_status(path)
        if status is None or (kind := kind_on_disk(status)) not in ("link", "folder"):
            return status and self.look(path)
        try:
            content = os.readlink(os.fsencode(f"{self.root}/{path}")) if kind == "link" else b""
        except OSError:
            raise Changing(path) from None
        return Seen(path, status, blake3(content).hexdigest(), content)

    def look_at_all(
        self, paths: Iterable[str], progress: Progress | None = None, *, read: bool = True
    ) -> dict[str, Seen]:
        """Those of the paths that exist. Without `read`, digests are only those already known."""
        digests = self.digests
        # A status is large, so the names of one inode share theirs.
        inodes: dict[Fingerprint, tuple[_File, Fingerprint]] = {}
        found: dict[str, tuple[_File, Fingerprint]] = {}
        for path in paths:
            if (status := self.status(path)) is not None:
                found[path] = inodes.setdefault(key := fingerprint(status), ((path, status), key))
        if read:
            self._hash_all((file for file, key in inodes.values() if key not in digests), progress)
            for path, (_, key) in found.items():
                if key not in digests:
                    self.look(path)  # A worker cannot note why it failed, nor for which names.
        del inodes  # At 100,000 versions, memory peaks here.
        return {path: Seen(path, f[1], digests.get(key, "")) for path, (f, key) in found.items()}

    def _hash_all(self, unread: Iterable[_File], progress: Progress | None) -> None:
        """Neighbours of one size are most often copies of each other, and are read together."""
        jobs: list[tuple[tuple[_File, ...], int]] = []
        waiting = -1
        for file in unread:
            if not stat.S_ISREG(file[1].st_mode):
                continue
            if (size := file[1].st_size) == waiting:
                jobs[-1], waiting = ((*jobs[-1][0], file), 2 * size), -1
            else:
                jobs.append(((file,), size))
                waiting = size

        def work(group: tuple[_File, ...], tick: Tick) -> list[str | None]:
            if len(group) == 2 and (digest := self._hash_twins(group[0], group[1], tick)):
                return [digest, digest]
            return [self._hash(path, status, tick) for path, status in group]

        for (group, _), digests in zip(jobs, map_files(work, jobs, progress), strict=True):
            for (_, status), digest in zip(group, digests, strict=True):
                if digest:
                    self.digests[fingerprint(status)] = digest

    def _hash_twins(self, one: _File, other: _File, tick: Tick) -> str | None:
        root, size = self.root, one[1].st_size
        if self._may_be_locked(one[1]) or self._may_be_locked(other[1]):
            return None
        try:
            return hash_if_equal(f"{root}/{one[0]}", f"{root}/{other[0]}", size, tick)
        except OSError:
            return None  # Reading each by itself will tell which of them it was.

    def _hash(self, path: str, status: os.stat_result, tick: Tick | None = None) -> str | None:
        if not stat.S_ISREG(status.st_mode):
            return ""
        try:
            if self._may_be_locked(status):
                hasher = blake3()
                for piece in files.pieces_by_another_process(f"{self.root}/{path}"):
                    hasher.update(piece)
                return hasher.hexdigest()
            return files.hash_file(f"{self.root}/{path}", status.st_size, tick)
        except FileNotFoundError:
            return None
        except OSError as error:
            self.note_failure(path, error)
            return ""

    def _may_be_locked(self, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino) in self._locked_here

    def start_of(self, path: str, status: os.stat_result, length: int) -> bytes:
        if self._may_be_locked(status):
            return next(files.pieces_by_another_process(f"{self.root}/{path}"), b"")[:length]
        return files.read_at(f"{self.root}/{path}", 0, length)

    def note_failure(self, path: str, error: OSError) -> None:
        """A closed file is noted, and a bad sector is damage to mend. Any other error is raised."""
        if error.errno in _NO_ACCESS:
            self.unreadable[path] = os.strerror(error.errno)
        elif not files.is_damage(error):
            raise error

    def stage(self, staging: Staging, path: str) -> Copied:
        """Copy the file at an absolute path, for the vault."""
        self.note(copied := self.copy(staging, path))
        return copied

    def note(self, copied: Copied) -> None:
        self.digests[fingerprint(copied.status)] = copied.staged.digest
        self.offer(copied.staged)

    def offer(self, staged: Staged) -> None:
        self.staged.setdefault(staged.digest, staged)
        if staged.modes[1:]:
            self.spares[staged.digest, staged.modes[1]] = staged.copies[1]

    def copy(
        self,
        staging: Staging,
        path: str,
        tick: Tick | None = None,
        *,
        as_object: bool = False,
        finished_only: bool = False,
        encode: Callable[[int, int, int, Tick | None], Staged] | None = None,
    ) -> Copied:
        """The part of `stage` that any worker can do. The result is then for `note`."""
        if not (as_object or finished_only) and self._may_be_locked(status := os.stat(path)):
            return self._copy_by_another_process(staging, path, status)
        descriptor = files.open_to_read(path)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Changing(path)
            if finished_only and files.is_unfinished(descriptor, status):
                raise Changing(path)
            mode = self.privacy.mode_for(path, status)
            modes = (mode & READ_ONLY, mode & READ_AND_RUN) if as_object else (mode & READ_ONLY,)
            if encode:
                staged = encode(descriptor, status.st_size, modes[0], tick)
            else:
                staged = staging.copy_file(descriptor, status.st_size, modes, tick)
            after = os.fstat(descriptor)
            if staged.size != status.st_size or not files.same_content(status, after):
                raise Changing(path)
            # Only ctime moved: a chmod, or a write that put the mtime back.
            if after.st_ctime_ns != status.st_ctime_ns and (
                files.hash_file(path, status.st_size) != staged.digest
            ):
                raise Changing(path)
        finally:
            os.close(descriptor)
        return Copied(staged, after, mode)

    def _copy_by_another_process(
        self, staging: Staging, path: str, status: os.stat_result
    ) -> Copied:
        mode = self.privacy.mode_for(path, status)
        staged = staging.copy_stream(files.pieces_by_another_process(path), [mode & READ_ONLY])
        if fingerprint(status) != files.fingerprint(os.stat(path)):
            raise Changing(path)
        return Copied(staged, status, mode)

    def archives_in(self, folder: str) -> dict[str, list[str]]:
        """A folder's .vN names by their stem, listed once however many slots ask."""
        status = self.status(f"{folder}/")
        if status is None or not os.access(f"{self.root}/{folder}", os.R_OK):
            return {}
        if (listed := self._listings.get(fingerprint(status))) is None:
            listed = self._listings[fingerprint(status)] = {}
            for name in os.listdir(f"{self.root}/{folder}"):
                if ".v" in name and (parts := split_name(name))[1]:
                    listed.setdefault(parts[0], []).append(name)
        return listed
