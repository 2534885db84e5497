"""The history of a project's private files, which is kept in the user's data folder.

It has a journal and a vault of its own, with the same records and the same fold as the project's.
The project's journal says nothing of it, so no push, clone, join or report can carry any of it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from ..model import fold
from ..model.chain import decode_records, encode_record, valid_prefix
from ..model.records import Commit, Event, FileChanged, FileDeleted, Purged
from ..model.state import State
from . import disk, files, home, pending
from .files import Fingerprint
from .survey import Survey
from .vault import Vault, checked

_TOP = "files"


class _Unfinished(Struct):
    """The marker of a writer at work. The numbers are offsets in the private journal."""

    start: int  # From here on, the working files may lag behind the records.
    last: int  # The record that starts here counts only if the project's journal has `head`.
    head: str
    token: str


def can_be_kept(root: str) -> bool:
    """Whether there is a data folder, outside the project, that can be written."""
    data = home.data_folder()
    if data is None or f"{data}/".startswith(f"{root}/"):
        return False
    above = files.nearest_existing(data)
    return os.path.isdir(above) and os.access(above, os.W_OK)


def folders_of(root: str) -> list[str]:
    """The folder of the journal and its marker, if this project has a place for one."""
    return [f"{folder}/{_TOP}"] if (folder := home.private_folder(root)) else []


class PrivateHistory:
    """What this copy has. Reading needs no lock, and every change needs the project's."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._place(home.private_folder(root))
        self._marker = self._read_marker()
        data = files.read_bytes(self._journal) or b""
        if self._marker and not pending.was_committed(root, self._marker.head):
            data = data[: self._marker.last]
        self._lines = [line + b"\n" for line in data.split(b"\n")[:-1]]
        self.state = State()
        self.is_damaged = False
        for commit in self._commits():
            for event in commit.events:
                self._apply(event, commit.time)

    @property
    def _length(self) -> int:
        return sum(map(len, self._lines))

    def survey(self) -> Survey:
        """For a vault that reads the private content."""
        survey = Survey(self._folder)
        survey.layout.vault = self._top
        return survey

    def vault(self) -> Vault:
        return Vault(self.survey())

    def create(self) -> bool:
        """Make the folder if need be. False where that cannot be done."""
        if not os.path.isdir(self._top):
            folder = can_be_kept(self._root) and home.private_folder(self._root, create=True)
            if not folder:
                return False
            self._place(folder)
            disk.make_private(self._top)
        return True

    def store(self, digest: str, chunks: files.Chunks) -> None:
        """Store content durably. Raises Mismatch, having stored nothing, for other bytes."""
        path = self._location(digest)
        disk.make_private(os.path.dirname(path))
        self._replace(path, checked(chunks, digest), 0o400)

    def announce(self, head: str) -> str:
        """Call before `append`, whose record counts once the project's journal has `head`.

        Returns a token for the steps, which are written in between.
        """
        length, token = self._cut_tail(), os.urandom(6).hex()
        start = self._marker.start if self._marker else length
        self._marker = _Unfinished(start, length, head, token)
        self._replace(self._marker_path, [msgspec.json.encode(self._marker)])
        return token

    def append(self, commit: Commit) -> None:
        # Content that was here already may be a killed writer's, and not yet durable.
        named = (event.take.blake3 for event in commit.events if isinstance(event, FileChanged))
        folders = {os.path.dirname(self._location(digest)) for digest in named}
        disk.sync_many([self._top, *folders, *set(map(os.path.dirname, folders))])
        if not self._lines:
            self._replace(self._journal, [])
        disk.append(self._journal, [line := encode_record("", commit)[1]])
        disk.sync(self._journal)
        self._lines.append(line)

    def lacks(self, token: str) -> bool:
        """Whether the record with this token was announced, and then not made."""
        marker = self._marker
        return marker is not None and marker.token == token and self._length <= marker.last

    def unfinished(self) -> list[Commit]:
        return list(self._commits(self._marker.start)) if self._marker else []

    def finish(self) -> None:
        """Call once the working files agree with the records. It completes a purge."""
        if self._marker is None:
            return
        self._cut_tail()
        if any(isinstance(e, Purged) for commit in self.unfinished() for e in commit.events):
            self._erase_unrecorded()
        disk.remove(self._marker_path)
        disk.sync(self._top)
        self._marker = None

    def drop_damaged_records(self) -> None:
        self._lines = list(filter(_is_sound, self._lines))
        self._replace(self._journal, self._lines)

    def known_files(self) -> dict[Fingerprint, str]:
        """The digests of large files that were read before. The project's cache holds none."""
        with suppress(OSError, msgspec.DecodeError):
            data = files.read_bytes(self._known) or b""
            return dict(msgspec.json.decode(data, type=list[tuple[Fingerprint, str]]))
        return {}

    def remember(self, digests: dict[Fingerprint, str]) -> None:
        if digests != self.known_files():
            with suppress(OSError):
                self._replace(self._known, [msgspec.json.encode(list(digests.items()))])

    def _apply(self, event: Event, time: str) -> None:
        """An event may speak of a version whose own record is damaged, and so is not here."""
        state = self.state
        if isinstance(event, Purged):
            known = [(p, n) for p, n in event.files if p in state.files and state.files[p].find(n)]
            rescued = [digest for digest in event.rescued if digest in state.rescued]
            freed = [digest for digest in event.freed if digest in state.objects]
            event = Purged([], known, rescued, freed, {})
        if not isinstance(event, FileDeleted) or event.path in state.files:
            fold.apply(state, event, time)

    def _place(self, folder: str | None) -> None:
        self._folder = folder or os.devnull  # Below which nothing can be found or made.
        self._top = top = f"{self._folder}/{_TOP}"
        self._journal, self._marker_path = f"{top}/journal.jsonl", f"{top}/unfinished.json"
        self._spare, self._known = f"{top}/new.tmp", f"{top}/known.json"

    def _location(self, digest: str) -> str:
        return f"{self._folder}/{self.vault().name_of(digest, raw=True)}"

    def _replace(self, path: str, chunks: files.Chunks, mode: int = 0o600) -> None:
        disk.remove_if_there(self._spare)
        disk.replace(path, chunks, mode, via=self._spare)

    def _read_marker(self) -> _Unfinished | None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(files.read_bytes(self._marker_path) or b"", type=_Unfinished)
        return None

    def _commits(self, start: int = 0) -> Iterator[Commit]:
        """Each record has a hash of its own and no chain, so damage costs only the one it hit."""
        offset = 0
        for line in self._lines:
            if not _is_sound(line):
                self.is_damaged = True
            elif offset >= start:
                yield from (commit for _, commit in decode_records(line))
            offset += len(line)

    def _cut_tail(self) -> int:
        """Remove a record that was torn or never counted. Returns the length that is left."""
        status, length = files.status_of(self._journal), self._length
        if status and status.st_size > length:
            disk.truncate(self._journal, length)
        if status and self._marker:  # A killed writer may have appended or cut, and not synced.
            disk.sync(self._journal)
        return length

    def _erase_unrecorded(self) -> None:
        doomed = [self._location(d) for d in self.vault().digests() if d not in self.state.objects]
        for path in (*doomed, self._known):
            disk.remove_if_there(path)
        disk.sync_many([self._top, *self.vault().folders()])


def _is_sound(line: bytes) -> bool:
    return valid_prefix(line)[1] == len(line)
