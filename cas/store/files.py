"""Reading files, and telling whether they changed."""

import errno
import fcntl
import io
import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import BinaryIO

from blake3 import blake3

from ..model.errors import Failed

CHUNK_BYTES = 1 << 20
# glibc keeps as much freed memory as twice the largest block that it has freed so far. Without this
# one, which is never touched, it would give our chunks back to the kernel and fault them in again.
bytes(8 * CHUNK_BYTES)
BLOCK_BYTES = 512  # The unit of st_blocks.
# A file that was written this lately and is still open for writing is taken to be unfinished.
_UNFINISHED_FOR_S = 600

Fingerprint = tuple[int, int, int, int, int]
Tick = Callable[[int], None]
Chunks = Iterable[bytes | memoryview]
_CONTENT_FIELDS = attrgetter("st_dev", "st_ino", "st_size", "st_mtime_ns")


class Changing(Failed):
    """A file changed while it was read or replaced."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is being written by another program; try again when it is done")


def fingerprint(status: os.stat_result) -> Fingerprint:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def same_content(before: os.stat_result | None, after: os.stat_result | None) -> bool:
    """Whether a name still holds what it held. New links and modes do not count."""
    if before is None or after is None:
        return before is after
    return _CONTENT_FIELDS(before) == _CONTENT_FIELDS(after)


def status_of(path: str) -> os.stat_result | None:
    """None where nothing is there, as below a file, or below a link that leads round in a loop."""
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return None


def fingerprint_of(path: str) -> Fingerprint | None:
    status = status_of(path)
    return None if status is None else fingerprint(status)


def size_of(path: str) -> int:
    """The size of a regular file, and 0 for anything else."""
    status = status_of(path)
    return status.st_size if status and is_file(status) else 0


def nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def is_file(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISREG(status.st_mode)


def open_to_read(path: str) -> int:
    # Without O_NONBLOCK, a pipe swapped in for the file would hang us.
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def open_file(path: str, buffering: int = 0) -> BinaryIO:
    """The same as a file object. `open` would not close, or name, a folder's bare descriptor."""
    return open(path, "rb", buffering, opener=lambda path, _flags: open_to_read(path))


def read_bytes(path: str, offset: int = 0) -> bytes | None:
    try:
        with open_file(path) as file:
            file.seek(offset)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def chunks(descriptor: int, offset: int, length: int) -> Iterator[bytes]:
    """Up to `length` bytes.

    Each piece is a new object. One reused bytearray would start just past a page boundary, where
    AMD's processors copy into it three times as slowly.
    """
    end = offset + length
    # A network or FUSE file system may give less than it has, so only an empty read ends it.
    while offset < end and (data := os.pread(descriptor, min(end - offset, CHUNK_BYTES), offset)):
        offset += len(data)
        yield data


def file_chunks(path: str) -> Iterator[bytes | memoryview]:
    descriptor = open_to_read(path)
    try:
        yield from chunks(descriptor, 0, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def file_pieces(path: str) -> Iterator[bytes]:
    """Like `file_chunks`, for a reader that keeps the pieces."""
    with open_file(path) as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def add_up_to(parts: Chunks, text: bytes) -> bool:
    """Whether the parts, joined, would be this text."""
    at = 0
    for part in parts:
        if not text.startswith(part, at):
            return False
        at += len(part)
    return at == len(text)


def read_from(descriptor: int, offset: int, length: int) -> bytes:
    """Fewer than `length` bytes only at the file's end."""
    data = os.pread(descriptor, length, offset)
    while 0 < len(data) < length and (
        more := os.pread(descriptor, length - len(data), offset + len(data))
    ):
        data += more
    return data


class OpenFile:
    """Stays open for as long as anything can read from it, even if it loses its name."""

    _descriptor = -1

    def __init__(self, path: str) -> None:
        self._descriptor = open_to_read(path)

    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def read(self, offset: int, length: int) -> bytes:
        return read_from(self._descriptor, offset, length)

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)


def read_at(path: str, offset: int, length: int) -> bytes:
    descriptor = open_to_read(path)
    try:
        return read_from(descriptor, offset, length)
    finally:
        os.close(descriptor)


def hash_file(path: str, size: int, tick: Tick | None = None) -> str:
    descriptor = open_to_read(path)
    try:
        if size < CHUNK_BYTES and len(data := os.read(descriptor, size + 1)) >= size:
            return blake3(data).hexdigest()
        hasher = blake3()
        for chunk in chunks(descriptor, 0, size + 1):
            hasher.update(chunk)
            if tick:
                tick(len(chunk))
        return hasher.hexdigest()
    finally:
        os.close(descriptor)


def lines(path: str, start: int, end: int) -> Iterator[bytes]:
    """The lines between two offsets. The last may lack its newline."""
    if start < end:
        with open_file(path, 1 << 16) as file:
            file.seek(start)
            while line := file.readline(min(end - start, CHUNK_BYTES)):
                if len(line) == CHUNK_BYTES:
                    line = _long_line(file, start, end)
                start += len(line)
                yield line


def lines_of(chunks: Chunks) -> Iterator[bytes]:
    """The lines of a stream. The last may lack its newline."""
    begun = bytearray()
    for chunk in chunks:
        for piece in io.BytesIO(chunk):
            if not piece.endswith(b"\n"):
                begun += piece
            elif begun:
                yield bytes(begun + piece)
                begun.clear()
            else:
                yield piece
    if begun:
        yield bytes(begun)


def _long_line(file: BinaryIO, start: int, end: int) -> bytes:
    """Measure the line and then read it, because `readline` would hold it in memory twice."""
    length = 0
    file.seek(start)
    while piece := file.readline(min(end - start - length, CHUNK_BYTES)):
        length += len(piece)
        if piece.endswith(b"\n"):
            break
    file.seek(start)
    return file.read(length)


def is_unfinished(descriptor: int, status: os.stat_result) -> bool:
    """Whether a program that wrote this file lately still has it open. Only Linux can tell."""
    return time.time() - status.st_mtime <= _UNFINISHED_FOR_S and _has_writer(descriptor, status)


def locked_here() -> set[tuple[int, int]]:
    """The device and inode of each file that this process has open to read and write.

    A program that calls us may hold POSIX locks on these, as SQLite does. Closing any descriptor of
    a file drops them all, so such a file is read by another process.
    """
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR:
                status = os.fstat(descriptor)
                found.add((status.st_dev, status.st_ino))
    return found


def pieces_by_another_process(path: str) -> Iterator[bytes]:
    import subprocess

    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as cat:
        assert cat.stdout
        while piece := cat.stdout.read(CHUNK_BYTES):
            yield piece
    if cat.returncode:
        raise Changing(path)


def is_open_to_write(path: str) -> bool:
    status = status_of(path)
    if not (status and is_file(status) and os.access(path, os.R_OK)):
        return False
    if (status.st_dev, status.st_ino) in locked_here():
        return True
    with open_file(path) as file:
        return _has_writer(file.fileno(), status)


def _has_writer(descriptor: int, status: os.stat_result) -> bool:
    if sys.platform != "linux":
        return False
    try:
        # A lease is refused while the file is open for writing. Its break would raise SIGIO,
        # which kills; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return _grants_leases(status.st_dev)
    except OSError:
        return False
    return False


def _grants_leases(device: int) -> bool:
    """Network file systems refuse a lease whether or not anyone is writing."""
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    mounts = (read_bytes("/proc/self/mountinfo") or b"").splitlines()
    kinds = (mount.partition(b" - ")[2] for mount in mounts if mount.split()[2] == number)
    return not any(kind.startswith((b"nfs", b"cifs", b"smb")) for kind in kinds)


def hash_range(path: str, offset: int, length: int) -> str:
    """The hash of as much of that range as there is."""
    hasher = blake3()
    if is_file(status_of(path)):
        with open_file(path) as file:
            for chunk in chunks(file.fileno(), offset, length):
                hasher.update(chunk)
    return hasher.hexdigest()


def is_damage(error: OSError) -> bool:
    """Whether a failed read means that the copy is gone or unreadable, so another should serve."""
    return error.errno in (errno.EIO, errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
