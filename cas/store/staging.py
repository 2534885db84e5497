"""A writer's own folder in tmp/, where bytes are copied and hashed in one pass."""

import fcntl
import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from blake3 import blake3
from msgspec import Struct

from . import disk, files
from .layout import STORE, TMP

_WRITE_BACK_BYTES = 8 << 20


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
        return f"{self._folder}/{next(self._numbers)}"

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
