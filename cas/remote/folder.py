"""A remote that is a folder: another disk, or a network share."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..model.errors import Failed
from ..store import disk, files, flocks
from ..store.files import Tick
from .backend import Source, no_tick

UNFINISHED = "tmp"  # A file is written in this folder, and then gets its name.
_FOLDERS = ("objects", "entries", "packs", "history")
_ABANDONED_AFTER_S = 3600


class Folder:
    def __init__(self, url: str, *, may_start: bool = False) -> None:
        self.url = url
        self._may_start = may_start
        self._prepared = False
        self._preparing = threading.Lock()

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        if not (os.path.isdir(self.url) or (self._may_start and not os.path.lexists(self.url))):
            raise Failed(f"{self.url} is not there, or is not a folder; is its disk mounted?")
        try:
            with os.scandir(f"{self.url}/{folder}") as entries:
                found = (e for e in entries if e.name > after and e.is_file(follow_symlinks=False))
                return {entry.name: entry.stat().st_size for entry in found}
        except FileNotFoundError:
            return {}

    def read(self, key: str, start: int, length: int) -> Iterator[bytes]:
        try:
            with files.open_file(f"{self.url}/{key}") as file:
                file.seek(start)
                while length and (chunk := file.read(min(length, files.CHUNK_BYTES))):
                    length -= len(chunk)
                    yield chunk
        except OSError as error:
            if not files.is_damage(error):
                raise

    def write(self, key: str, source: Source, size: int, mode: int, tick: Tick = no_tick) -> None:
        def chunks() -> Iterator[bytes | memoryview]:
            for chunk in source():
                yield chunk
                tick(len(chunk))

        disk.replace(self._place_for(key), chunks(), mode, via=self._spare())

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            disk.remove(path := self._place_for(key))
            disk.sync(os.path.dirname(path))

    def create(self, key: str, data: bytes, mode: int) -> bool:
        path, spare = self._place_for(key), self._spare()
        try:
            disk.write_new(spare, [data], mode)
            disk.sync_many([spare, *self._folders_to_sync()])
            created = self._name_once(spare, path)
        finally:
            with suppress(OSError):
                disk.remove(spare)
        disk.sync(os.path.dirname(path))
        return created

    def sync(self) -> None:
        disk.sync_many(self._folders_to_sync())

    def _folders_to_sync(self) -> list[str]:
        """Each folder in which a killed push may have changed a name and not synced it.

        That includes those above the remote, since a first push makes any that are missing.
        """
        folders = [*(f"{self.url}/{name}" for name in _FOLDERS), os.path.realpath(self.url)]
        while not os.path.ismount(folders[-1]):
            folders.append(os.path.dirname(folders[-1]))
        return [each for each in folders if os.access(f"{each}/", os.R_OK | os.W_OK)]

    def _name_once(self, spare: str, path: str) -> bool:
        try:
            disk.link(spare, path)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in disk.NO_LINK:
                raise
            with self._locked():  # exFAT and some shares have no hard links.
                if os.path.lexists(path):
                    return False
                disk.rename(spare, path)
        return True

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with flocks.owning(disk.open_to_append(f"{self.url}/lock")) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def _spare(self) -> str:
        return f"{self.url}/{UNFINISHED}/{os.urandom(8).hex()}.part"

    def _place_for(self, key: str) -> str:
        path = f"{self.url}/{key}"
        with self._preparing:
            if not self._prepared:
                self._prepare()
                self._prepared = True
            disk.sync_many(disk.make_folders(self._own(os.path.dirname(path))))
        return path

    def _prepare(self) -> None:
        if self._may_start and not os.path.isdir(self.url):
            parent = os.path.dirname(self.url)
            changed = disk.make_folders(parent)
            with suppress(FileExistsError):
                disk.make_folder(self.url, 0o700)  # The project's folder may be private too.
            disk.sync_many([*changed, parent])
        tmp = self._own(f"{self.url}/{UNFINISHED}")
        with suppress(FileExistsError):
            disk.make_folder(tmp)
        for name in os.listdir(tmp):
            with suppress(OSError):
                age = time.time() - os.lstat(f"{tmp}/{name}").st_mtime
                if name.endswith(".part") and age > _ABANDONED_AFTER_S:
                    disk.remove(f"{tmp}/{name}")

    def _own(self, folder: str) -> str:
        if os.path.islink(folder):
            raise Failed(f"{folder} is a symlink, which a push does not write through")
        return folder
