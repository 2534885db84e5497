"""Every change to the disk. Callers write `disk.rename(...)`, so that a test can fail any step.

The first group are the single steps. The rest are made of those alone.
"""

import errno
import fcntl
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

# Past this many files, one sync of the file system is cheaper than a sync of each.
SYNC_ALL_FROM = 24
NO_LINK = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS)
_FICLONE = 0x40049409
# From the headers of macOS.
_AT_FDCWD, _CLONE_NOOWNERCOPY, _MAXPATHLEN = -2, 2, 1024
# How network file systems refuse F_FULLFSYNC. For them, fsync is all there is.
_NO_FULL_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def create(path: str, mode: int) -> int:
    """Make a file that did not exist; the umask applies."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)


def open_to_append(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def write(descriptor: int, data: bytes | memoryview) -> None:
    done = os.write(descriptor, data)
    while done < len(data):
        done += os.write(descriptor, memoryview(data)[done:])


def skip(descriptor: int, length: int) -> None:
    """Grow a file that is being written by a hole, which reads as zeros and takes no room."""
    os.ftruncate(descriptor, os.lseek(descriptor, length, os.SEEK_CUR))


def clone(source: int, target: int) -> bool:
    """Share the source's blocks with the target, where the file system has reflinks."""
    try:
        if sys.platform != "linux":
            return _clone_on_macos(source, target)
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def _clone_on_macos(source: int, target: int) -> bool:
    """A clone is a new file there, so it takes over the staged target's name and descriptor."""
    if sys.platform != "darwin":
        return False
    import ctypes

    if os.fstat(source).st_flags:
        return False  # A clone could inherit a flag, such as the one that forbids renaming it.
    path = fcntl.fcntl(target, fcntl.F_GETPATH, bytes(_MAXPATHLEN)).partition(b"\0")[0]
    folder, name = os.path.split(path)
    # The clone starts with the source's mode, which may be wider than the target's.
    os.makedirs(private := folder + b"/clones", 0o700, exist_ok=True)
    made = os.path.join(private, name)
    if ctypes.CDLL(None).fclonefileat(source, _AT_FDCWD, made, _CLONE_NOOWNERCOPY):
        return False
    os.chmod(made, 0o600)
    descriptor = os.open(made, os.O_RDWR)
    try:
        os.fchmod(descriptor, os.fstat(target).st_mode & 0o777)
        os.utime(descriptor)  # As a copy would, it dates from now.
        os.rename(made, path)
        os.dup2(descriptor, target, inheritable=False)
    finally:
        os.close(descriptor)
    return True


def truncate(path: str, size: int) -> None:
    os.truncate(path, size)


def set_mode(path: str, mode: int) -> None:
    os.chmod(path, mode)


def set_time(path: str, mtime_ns: int) -> None:
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def symlink(target: bytes, path: str) -> None:
    os.symlink(target, path)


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
    with opened(path) as descriptor:
        if sys.platform == "darwin":
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
            except OSError as error:
                if error.errno not in _NO_FULL_SYNC:
                    raise
        os.fsync(descriptor)


def send_to_drive(path: str) -> None:
    """On macOS, put a file in the drive's cache. The next `sync` on that device empties it."""
    with opened(path) as descriptor:
        os.fsync(descriptor)


def sync_file_system(path: str) -> None:
    """Sync everything on the file system that holds `path`. Linux only."""
    import ctypes

    with opened(path) as descriptor:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code), path)


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor by which to sync a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def start_write_back(descriptor: int, offset: int) -> None:
    """Let the disk work on a file from this offset while we do. A sync must still follow.

    Those pages of the range that the disk has already are freed.
    """
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, offset, 0, os.POSIX_FADV_DONTNEED)


def sync_many(paths: Collection[str]) -> None:
    """A barrier: all of these survive a power loss once it returns."""
    if sys.platform == "darwin":
        # A sync there flushes the whole drive, so one for each device will do, if it comes last.
        last = {os.stat(path).st_dev: path for path in paths}.values()
        for path in set(paths).difference(last):
            send_to_drive(path)
        paths = last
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


def make_private(folder: str) -> None:
    """Make a folder and its parents durably, for this user alone. Refuse one that is another's."""
    make_durably(folder, 0o700)
    if not is_ours(folder):
        raise _not_ours(folder)


def make_durably(folder: str, mode: int = 0o777) -> None:
    """Make a folder and its parents, and sync their names.

    Nothing is put into a folder before that is done, so one that has files needs no sync.
    """
    with suppress(FileNotFoundError), os.scandir(folder) as names:
        if next(names, None):
            return
    make_durably(parent := os.path.dirname(folder), mode)
    # Under sudo, root would otherwise leave folders in a home whose user cannot open them.
    is_anothers = os.stat(parent).st_uid not in (os.geteuid(), 0)
    if is_anothers and mode == 0o700 and not os.path.exists(folder):
        raise _not_ours(parent)
    with suppress(FileExistsError):
        make_folder(folder, mode)
    sync(parent)


def is_ours(folder: str) -> bool:
    """Whether this user owns the folder. At the top of a file system, anybody could make one."""
    return os.path.isdir(folder) and os.lstat(folder).st_uid == os.geteuid()


def _not_ours(folder: str) -> OSError:
    return PermissionError(errno.EACCES, "it is not a folder of this user's", folder)


def write_new(path: str, chunks: Iterable[bytes | memoryview], mode: int = 0o666) -> None:
    _write_and_close(create(path, mode), chunks)


def append(path: str, chunks: Iterable[bytes | memoryview]) -> None:
    _write_and_close(open_to_append(path), chunks)


def _write_and_close(descriptor: int, chunks: Iterable[bytes | memoryview]) -> None:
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


def remove_if_there(path: str) -> None:
    with suppress(FileNotFoundError):
        remove(path)


def remove_tree(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        remove(path)
        return
    for entry in list(os.scandir(path)):
        (remove_tree if entry.is_dir(follow_symlinks=False) else remove)(entry.path)
    remove_folder(path)
