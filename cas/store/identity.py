"""Which copy of a project this is: the same one, moved, or a copy of it.

The store holds a mark with a random id, and the path and inode at which it was last seen. The
folders that are kept outside the project are named by that id, and each has a record of the path.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, TypeVar
from zlib import crc32

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from . import disk, files, flocks, home
from .layout import Layout

MARK, RECORD = "copy.json", "project.json"
# How a folder refuses to be written.
CLOSED = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENOENT)
_Shape = TypeVar("_Shape")
_Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Mark(Struct, frozen=True):
    id: _Id
    path: bytes
    inode: int  # Of the vault's folder. A rename keeps it, and not even `cp -al` copies it.
    copy_of: _Id | None = None
    # For a copy that has not trusted its original's remotes, the names of those added since.
    own_remotes: list[str] | None = None


class Record(Struct, frozen=True):
    """What a folder outside the project knows of it. Paths are bytes, as any name may be."""

    path: bytes
    mount: bytes  # The top of the project's file system.
    gone_since: float | None = None

    @property
    def root(self) -> str:
        return os.fsdecode(self.path)


def new_id() -> str:
    return os.urandom(16).hex()


def read_mark(root: str) -> Mark | None:
    """The mark as it is written, which may be that of the project that this one was copied from."""
    return next(filter(None, (_read(path, Mark) for path in _mark_paths(root))), None)


def find(root: str) -> Mark | None:
    """This copy's own mark, if it has one yet. Changes nothing."""
    mark = read_mark(root)
    return mark if mark and _is_own(root, mark) else None


def ensure_mark(root: str) -> Mark:
    """This copy's own mark, which is first made or brought up to date if need be."""
    if (mark := read_mark(root)) and mark == placed(mark, root) and _is_written(root, mark):
        return mark
    with changing_mark(root) as mark:
        write_mark(root, mark)
    return mark


@contextmanager
def changing_mark(root: str) -> Iterator[Mark]:
    """Yields the mark as it should be now, while no other process can give this copy an id."""
    layout = Layout(root)
    with flocks.owning(files.open_to_read(layout.store)) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        disk.make_folders(layout.vault)
        if (mark := read_mark(root)) is None:
            mark = Mark(new_id(), b"", 0)
        elif not _is_own(root, mark):
            mark = Mark(new_id(), b"", 0, copy_of=mark.id, own_remotes=[])
        yield placed(mark, root)


def write_mark(root: str, mark: Mark) -> None:
    for path in _mark_paths(root):
        if _read(path, Mark) != mark:
            _write(path, mark, 0o666)


def read_record(folder: str) -> Record | None:
    return _read(f"{folder}/{RECORD}", Record)


def write_record(folder: str, record: Record) -> None:
    _write(f"{folder}/{RECORD}", record, 0o600)


def register(folder: str, root: str) -> None:
    """Make a folder outside the project, and have it say where the project is now."""
    record = read_record(folder)
    if record is None or record.root != root or record.gone_since:
        disk.make_private(os.path.dirname(folder))
        disk.make_private(folder)
        write_record(folder, Record(os.fsencode(root), os.fsencode(mount_point_of(root))))


def device_of(path: str) -> int:
    """The file system on which a path is, or would be."""
    return os.stat(files.nearest_existing(path)).st_dev


def mount_point_of(path: str) -> str:
    path = os.path.realpath(files.nearest_existing(path))
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path


def holds(root: str, copy_id: str) -> bool:
    """Whether the store at `root` has the mark of this copy."""
    return (mark := read_mark(root)) is not None and mark.id == copy_id


def _is_own(root: str, mark: Mark) -> bool:
    if (marked := os.fsdecode(mark.path)) == root:
        return True
    projects = home.projects_folder()
    record = read_record(f"{projects}/{mark.id}") if projects else None
    inode = _inode(root)
    for other in {marked, record.root if record else marked}:
        if holds(other, mark.id) and _inode(other) != inode:
            return False  # The original is still there.
    if inode == mark.inode:
        return True
    # Only a move to another file system changes the inode. The original must then be gone, and
    # not just renamed, in which case its journal would still be linked to the shelter's.
    sheltered = files.status_of(f"{projects}/{mark.id}/vault/journal.jsonl") if record else None
    is_elsewhere = sheltered is not None and sheltered.st_nlink > 1
    return record is not None and device_of(marked) != device_of(root) and not is_elsewhere


def placed(mark: Mark, root: str) -> Mark:
    """The mark, with the path and the inode that the store has now."""
    return replace(mark, path=os.fsencode(root), inode=_inode(root))


def _inode(root: str) -> int:
    status = files.status_of(Layout(root).vault)
    return status.st_ino if status else 0


def _is_written(root: str, mark: Mark) -> bool:
    return all(_read(path, Mark) == mark for path in _mark_paths(root))


def _mark_paths(root: str) -> tuple[str, str]:
    layout = Layout(root)
    return f"{layout.vault}/{MARK}", f"{layout.store}/{MARK}"


def _read(path: str, shape: type[_Shape]) -> _Shape | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        data = files.read_bytes(path) or b""
        if data == _checked(text := data.partition(b"\n")[0]):
            return msgspec.json.decode(text, type=shape)
    return None


def _write(path: str, value: Struct, mode: int) -> None:
    disk.replace(path, [_checked(msgspec.json.encode(value))], mode)


def _checked(text: bytes) -> bytes:
    """With its checksum on a second line, since a flipped bit could make one id of another."""
    return b"%b\n%d\n" % (text, crc32(text))
