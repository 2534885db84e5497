"""Every change to the disk. Callers write `disk.rename(...)`, so that a test can fail any step.

The first group are the single steps. The rest are made of those alone.
"""

import errno
import fcntl
import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress

# Past this many files, one sync of the file system is cheaper than a sync of each.
SYNC_ALL_FROM = 24
NO_LINK = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS)
_FICLONE = 0x40049409


def create(path: str, mode: int) -> int:
    """Make a file that did not exist; the umask applies."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)


def open_to_append(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def write(descriptor: int, data: bytes | memoryview) -> None:
    done = os.write(descriptor, data)
    while done < len(data):
        done += os.write(descriptor, memoryview(data)[done:])


def clone(source: int, target: int) -> bool:
    """Share the source's blocks with the target, where the file system has reflinks."""
    if sys.platform != "linux":
        return False
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def truncate(path: str, size: int) -> None:
    os.truncate(path, size)


def set_mode(path: str, mode: int) -> None:
    os.chmod(path, mode)


def rename(source: str, target: str) -> None:
    os.rename(source, target)


def link(source: str, target: str) -> None:
    os.link(source, target)


def remove(path: str) -> None:
    os.unlink(path)


def make_folder(path: str, mode: int = 0o777) -> None:
    os.mkdir(path, mode)


def remove_folder(path: str) -> None:
    os.rmdir(path)


def sync(path: str) -> None:
    """Make a file's bytes, or a folder's names, survive a power loss."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            with suppress(OSError):  # Network file systems refuse it; fsync is all they have.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(path: str) -> None:
    """Sync everything on the file system that holds `path`. Linux only."""
    import ctypes

    descriptor = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code), path)
    finally:
        os.close(descriptor)


def start_write_back(descriptor: int) -> None:
    """Let the disk work while we do, and free the pages it has. A sync must still follow."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync_many(paths: Collection[str]) -> None:
    if sys.platform != "linux" or len(paths) < SYNC_ALL_FROM:
        for path in paths:
            sync(path)
        return
    # A folder may itself be a mount point; a file is on the device of its folder.
    parents = {path.rpartition("/")[0] or "/" for path in paths}
    places = parents | set(filter(os.path.isdir, paths)) if len(paths) < 2000 else parents
    for place in {os.stat(place).st_dev: place for place in places}.values():
        sync_file_system(place)


def make_folders(path: str) -> list[str]:
    """Make a folder and its parents. Returns the folders that gained a name, to be synced."""
    if os.path.isdir(path):
        return []
    parent = os.path.dirname(path)
    changed = make_folders(parent)
    try:
        make_folder(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
    return [*changed, parent]


def write_new(path: str, chunks: Iterable[bytes | memoryview], mode: int = 0o666) -> None:
    descriptor = create(path, mode)
    try:
        for chunk in chunks:
            write(descriptor, chunk)
    finally:
        os.close(descriptor)


def append(path: str, chunks: Iterable[bytes | memoryview]) -> None:
    descriptor = open_to_append(path)
    try:
        for chunk in chunks:
            write(descriptor, chunk)
    finally:
        os.close(descriptor)


def replace(
    path: str,
    chunks: Iterable[bytes | memoryview],
    mode: int = 0o666,
    *,
    via: str | None = None,
    durable: bool = True,
) -> None:
    """Swap in a whole new file, written first at `via` or beside `path`."""
    folder = os.path.dirname(path) or "."
    staged = via or f"{folder}/.ralph-cas-{os.urandom(6).hex()}.tmp"
    try:
        write_new(staged, chunks, mode)
        if durable:
            sync(staged)
        rename(staged, path)
    except (Exception, KeyboardInterrupt):
        with suppress(OSError):
            remove(staged)
        raise
    if durable:
        sync(folder)


def remove_tree(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        remove(path)
        return
    for name in os.listdir(path):
        remove_tree(f"{path}/{name}")
    remove_folder(path)
