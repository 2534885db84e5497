"""A writer's own folder in tmp/, where bytes are copied and hashed in one pass."""

import fcntl
import itertools
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from blake3 import blake3
from msgspec import Struct

from . import disk, files
from .layout import STORE, TMP

_WRITE_BACK_BYTES = 8 << 20
_WRITE_BACK_FILES = 2048


class Staged(Struct, frozen=True, gc=False):
    digest: str
    size: int
    copies: list[str]
    modes: Sequence[int]


class Staging:
    """The folder is locked for as long as its writer lives, which is how `sweep` spares it."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = ""
        self._descriptor = -1
        self._numbers = itertools.count()
        self._clones = True
        self._writing_back: list[threading.Thread] = []
        self._errors: list[OSError] = []

    def __enter__(self) -> "Staging":
        while not self._folder:
            folder = f"{self._root}/{TMP}/{os.getpid()}-{os.urandom(4).hex()}"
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

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(OSError):
                disk.remove_tree(self._folder)
                if os.listdir(f"{self._root}/{STORE}") == ["tmp"]:  # A refused first write.
                    disk.remove_folder(f"{self._root}/{TMP}")
                    disk.remove_folder(f"{self._root}/{STORE}")
        finally:
            os.close(self._descriptor)

    def new_path(self) -> str:
        number = next(self._numbers)
        # Small files are not worth a call each; they go to the disk in batches while we work on.
        if number and not number % _WRITE_BACK_FILES and sys.platform == "linux":
            thread = threading.Thread(target=self._write_back)
            thread.start()
            self._writing_back.append(thread)
        return f"{self._folder}/{number}"

    def _write_back(self) -> None:
        try:
            disk.sync_file_system(self._root)
        except OSError as error:
            self._errors.append(error)

    def check_written_back(self) -> None:
        """The kernel reports a failed write once, so the sync that counts would not hear of it."""
        for thread in self._writing_back:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def copy_stream(
        self,
        chunks: Iterable[bytes | memoryview],
        modes: Sequence[int],
        tick: files.Tick | None = None,
    ) -> Staged:
        """One copy for each mode."""
        return self._copy(chunks, modes, tick, None)

    def copy_file(
        self, source: int, size: int, modes: Sequence[int], tick: files.Tick | None = None
    ) -> Staged:
        """The same from an open file. The caller checks that it did not change meanwhile."""
        return self._copy(files.chunks(source, 0, size), modes, tick, source)

    def _copy(
        self,
        chunks: Iterable[bytes | memoryview],
        modes: Sequence[int],
        tick: files.Tick | None,
        source: int | None,
    ) -> Staged:
        paths = [self.new_path() for _ in modes]
        opened: list[int] = []
        try:
            for path, mode in zip(paths, modes, strict=True):
                opened.append(disk.create(path, mode))
            if source is not None and self._clone(source, opened[0]):
                # Hash the clone, which cannot change, rather than its source.
                chunks = files.chunks(opened[0], 0, os.fstat(opened[0]).st_size)
                targets = [each for each in opened[1:] if not disk.clone(opened[0], each)]
            else:
                targets = opened
            return Staged(*_pour(chunks, targets, tick), paths, modes)
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def _clone(self, source: int, target: int) -> bool:
        self._clones = self._clones and disk.clone(source, target)
        return self._clones


def _pour(
    chunks: Iterable[bytes | memoryview], targets: list[int], tick: files.Tick | None
) -> tuple[str, int]:
    hasher = blake3()
    size = flushed = 0

    def flush() -> None:
        for target in targets:
            disk.start_write_back(target)

    for chunk in chunks:
        hasher.update(chunk)
        for target in targets:
            disk.write(target, chunk)
        size += len(chunk)
        if size - flushed >= _WRITE_BACK_BYTES:
            flush()
            flushed = size
        if tick:
            tick(len(chunk))
    if size - flushed >= files.CHUNK_BYTES // 4:
        flush()
    return hasher.hexdigest(), size


def sweep(root: str, *, dry_run: bool = False) -> list[str]:
    """Remove what dead writers left in tmp/, and return it."""
    swept = []
    with suppress(FileNotFoundError):
        for name in os.listdir(f"{root}/{TMP}"):
            path = f"{root}/{TMP}/{name}"
            with suppress(BlockingIOError, FileNotFoundError, PermissionError):
                descriptor = files.open_to_read(path)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not dry_run:
                        disk.remove_tree(path)
                    swept.append(f"{TMP}/{name}")
                finally:
                    os.close(descriptor)
    return swept
