"""A writer's own folder in tmp/, where bytes are copied and hashed in one pass."""

import fcntl
import itertools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from blake3 import blake3
from msgspec import Struct

from . import disk, files, workers
from .layout import Layout

_WRITE_BACK_BYTES = 256 << 10
_WRITE_BACK_FILES = 512
_HOLE = bytes(64 << 10)
# A smaller copy stays in the page cache, where the next version's `put` will check it. A larger one
# gives its pages up as it goes, and so keeps using the same few.
_CACHED_BYTES = 32 << 20
_Step = Callable[[bytes | memoryview], object]


class Staged(Struct, frozen=True, gc=False):
    digest: str
    size: int
    copies: list[str]
    modes: Sequence[int]
    offset: int | None = None  # Set for encoded content: where its entry starts in the first copy.
    base: str | None = None  # The digest on which that entry is built.


class Staging:
    """The folder is locked for as long as its writer lives, which is how `sweep` spares it."""

    def __init__(self, root: str, elsewhere: str | None = None) -> None:
        self._layout = Layout(root)
        self._folder_of_all = elsewhere or self._layout.tmp
        self._folder = ""
        self._descriptor = -1
        self._numbers = itertools.count()
        self._owner = os.getpid()
        self._forks: set[int] = set()
        self._spools: dict[tuple[int, int], tuple[str, int]] = {}
        self._clones = True
        self._waiting = 0
        self._writing_back: threading.Thread | None = None
        self._errors: list[OSError] = []

    def __enter__(self) -> "Staging":
        while not self._folder:
            folder = f"{self._folder_of_all}/{os.getpid()}-{os.urandom(4).hex()}"
            # A sweep may take the new folder before we lock it.
            with suppress(FileNotFoundError):
                disk.make_folders(folder)
                descriptor = os.open(folder, os.O_RDONLY)
                with suppress(OSError):  # No locks here: taking the store's lock will say so.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                if os.path.isdir(folder):
                    self._folder, self._descriptor = folder, descriptor
                else:
                    os.close(descriptor)
        return self

    def __exit__(self, *_error: object) -> None:
        try:
            with suppress(OSError):
                disk.remove_tree(self._folder)
                if self._is_all_of_the_store():  # A refused first write.
                    disk.remove_folder(self._layout.tmp)
                    disk.remove_folder(self._layout.store)
        finally:
            for _, descriptor in self._spools.values():
                os.close(descriptor)
            os.close(self._descriptor)

    def _is_all_of_the_store(self) -> bool:
        layout = self._layout
        return self._folder_of_all == layout.tmp and os.listdir(layout.store) == ["tmp"]

    def new_path(self) -> str:
        number = next(self._numbers)
        if (pid := os.getpid()) != self._owner:
            # A fork has a copy of our counter, and would also wait for our folder's lock.
            if pid not in self._forks:
                self._forks.add(pid)
                disk.make_folders(f"{self._folder}/fork-{pid}")
            return f"{self._folder}/fork-{pid}/{number}"
        return f"{self._folder}/{number}"

    def spool(self, data: bytes) -> tuple[str, int]:
        """Keep a small piece in a file that the calling thread shares out. Returns its place."""
        if (key := (os.getpid(), threading.get_ident())) not in self._spools:
            self._spools[key] = (path := self.new_path()), disk.create(path, 0o600)
        path, descriptor = self._spools[key]
        offset = os.lseek(descriptor, 0, os.SEEK_END)
        disk.write(descriptor, data)
        return path, offset

    def write_back(self, new_files: int) -> None:
        """Small files are not worth a call each; they go to the disk together while we work on."""
        self._waiting += new_files
        is_idle = not (self._writing_back and self._writing_back.is_alive())
        if self._waiting >= _WRITE_BACK_FILES and is_idle and sys.platform == "linux":
            self._waiting, self._writing_back = 0, threading.Thread(target=self._write_back)
            self._writing_back.start()

    def _write_back(self) -> None:
        try:
            disk.sync_file_system(self._layout.root)
        except OSError as error:
            self._errors.append(error)

    def check_written_back(self) -> None:
        """The kernel reports a failed write once, so the sync that counts would not hear of it."""
        if self._writing_back:
            self._writing_back.join()
        if self._errors:
            raise self._errors[0]

    def copy_stream(
        self,
        chunks: Iterable[bytes | memoryview],
        modes: Sequence[int],
        tick: files.Tick | None = None,
    ) -> Staged:
        """One copy for each mode."""
        return self._copy(chunks, modes, tick)

    def copy_file(
        self, source: int, size: int, modes: Sequence[int], tick: files.Tick | None = None
    ) -> Staged:
        """The same from an open file. The caller checks that it did not change meanwhile."""
        return self._copy(files.chunks(source, 0, size), modes, tick, source, size)

    def _copy(
        self,
        chunks: Iterable[bytes | memoryview],
        modes: Sequence[int],
        tick: files.Tick | None,
        source: int | None = None,
        size: int = 0,
    ) -> Staged:
        paths = [self.new_path() for _ in modes]
        opened: list[int] = []
        try:
            for path, mode in zip(paths, modes, strict=True):
                opened.append(disk.create(path, mode))
            first, *others = opened
            if source is not None and self._clone(source, first):
                # Hash the clone, which cannot change, rather than its source.
                chunks, targets = files.chunks(first, 0, os.fstat(first).st_size), []
            else:
                rest = iter(chunks)
                chunks = itertools.chain([head := next(rest, b"")], rest)
                targets = [first] if others and _can_share(head, first, others[0]) else opened
            digest, size = _pour(chunks, targets, tick, size >= workers.SHARED_FROM_BYTES)
            if unshared := [o for o in others if o not in targets and not disk.clone(first, o)]:
                _pour(files.chunks(first, 0, size), unshared)
            return Staged(digest, size, paths, modes)
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _clone(self, source: int, target: int) -> bool:
        self._clones = self._clones and disk.clone(source, target)
        return self._clones


def _can_share(head: bytes | memoryview, first: int, second: int) -> bool:
    """Whether to write one of two empty files, and then reflink the other to it."""
    # A reflink waits for the disk, which costs a small file more than a second write.
    return len(head) >= _WRITE_BACK_BYTES and disk.clone(first, second)


def _pour(
    chunks: files.Chunks, targets: list[int], tick: files.Tick | None = None, is_large: bool = False
) -> tuple[str, int]:
    """For a large file, the hash and each copy have a thread, and each chunk passes along them."""
    hasher, size = blake3(), 0
    steps: list[_Step] = [hasher.update, *[partial(_write, target) for target in targets]]
    threads: list[Generator[bytes | memoryview, None, None]] = []
    try:
        while is_large and steps[1:]:
            threads.append(chunks := workers.ahead(_after(steps.pop(0), chunks)))
        for chunk in chunks:
            for step in steps:
                step(chunk)
            size += len(chunk)
            if tick:
                tick(len(chunk))
    finally:
        for thread in reversed(threads):
            thread.close()
    return hasher.hexdigest(), size


def _after(step: _Step, chunks: files.Chunks) -> Iterator[bytes | memoryview]:
    for chunk in chunks:
        step(chunk)
        yield chunk


def _write(target: int, chunk: bytes | memoryview) -> None:
    if len(chunk) < len(_HOLE):
        disk.write(target, chunk)
        return
    start = os.lseek(target, 0, os.SEEK_CUR)
    _write_with_holes(target, chunk)
    if len(chunk) >= _WRITE_BACK_BYTES:
        disk.start_write_back(target, start if start < _CACHED_BYTES else 0)


def _write_with_holes(target: int, chunk: bytes | memoryview) -> None:
    """Long runs of zeros are passed over, so that a sparse file stays sparse."""
    view, start = memoryview(chunk), 0
    for at in range(0, len(view) - len(_HOLE) + 1, len(_HOLE)):
        if _HOLE.startswith(view[at : at + len(_HOLE)]):
            if start < at:
                disk.write(target, view[start:at])
            disk.skip(target, len(_HOLE))
            start = at + len(_HOLE)
    if start < len(view):
        disk.write(target, view[start:] if start else chunk)


def sweep(root: str, *, dry_run: bool = False) -> list[str]:
    """Remove what dead writers left in tmp/, and return it."""
    swept, layout = [], Layout(root)
    with suppress(FileNotFoundError):
        for name in os.listdir(layout.tmp):
            path = f"{layout.tmp}/{name}"
            with suppress(BlockingIOError, FileNotFoundError, PermissionError):
                descriptor = files.open_to_read(path)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not dry_run:
                        disk.remove_tree(path)
                    swept.append(layout.relative(path))
                finally:
                    os.close(descriptor)
    return swept
