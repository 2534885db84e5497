"""What the journal adds up to, and which files that calls for."""

from bisect import bisect_left
from collections.abc import MutableMapping, MutableSequence
from operator import attrgetter
from typing import Any

from msgspec import Struct, field

from .names import split_name
from .records import Breached, Configured, Credited, Started, Version

_NUMBER = attrgetter("version")


class Series(Struct, omit_defaults=True, kw_only=True):
    """Numbered versions under one name."""

    name: str
    versions: MutableSequence[Version] = []
    tags: dict[str, int] = {}

    def position(self, number: int) -> int:
        return bisect_left(self.versions, number, key=_NUMBER)

    def find(self, number: int) -> Version | None:
        at = self.position(number)
        found = at < len(self.versions) and self.versions[at].version == number
        return self.versions[at] if found else None

    @property
    def next_number(self) -> int:
        return self.versions[-1].version + 1 if self.versions else 1

    @property
    def current(self) -> Version:
        return self.versions[-1]


class Former(Struct, frozen=True, gc=False):
    """What a slot was called, and the time of the commit that renamed it."""

    name: str
    stem: str
    until: str


class Slot(Series, kw_only=True):
    kind: str
    stem: str
    order: int
    promoted: int | None = None
    vacant: bool = False
    removed: bool = False  # It has no names. Its versions remember theirs, for a revival.
    counted: int = 0  # How often its names were counted in `State.folders`.
    former: tuple[Former, ...] = ()  # Oldest first.
    misnumbered: bool = False  # Some version's .vN name has another number than its own.
    credited: tuple[Credited, ...] = ()

    @property
    def current(self) -> Version:
        return self.versions[self.position(self.promoted) if self.promoted else -1]

    @property
    def path(self) -> str:
        return self.stem + self.current.ext

    def file_of(self, take: Version) -> str | None:
        if take.purged or self.removed:
            return None
        is_current = take.version == self.current.version and not self.vacant
        return take.file or (self.path if is_current else None)

    def archives(self) -> list[tuple[str, Version]]:
        """The .vN names that it has, or would have again if it were revived."""
        return [(take.file, take) for take in self.versions if take.file and not take.purged]

    def named(self, path: str) -> Version | None:
        """The version that `names` gives for this path, found without listing them all."""
        if self.removed:
            return None
        if not self.vacant and path == self.path:
            return self.current
        number = split_name(path)[1] or 0
        takes = reversed(self.versions) if self.misnumbered else filter(None, [self.find(number)])
        return next((take for take in takes if take.file == path and not take.purged), None)

    def names(self) -> list[tuple[str, Version]]:
        """Every working name that the slot calls for, the current one last."""
        if self.removed:
            return []
        names = self.archives()
        if not self.vacant:
            current = self.current
            names.append((self.stem + current.ext, current))
        return names


class Tracked(Series, kw_only=True):
    """A file kept by copy. Its name is its path."""

    deleted: bool = False
    git_ignored: bool = False  # At any time, in any copy of the project.
    modes: int = 0  # Each permission that any of its versions has.
    paged: int = 0  # Only in the cache: how many versions it has in `State.pages`.


class Blob(Struct, array_like=True, omit_defaults=True, gc=False):
    size: int
    commit: int  # How many commits came before the one that brought it.
    tracked: bool = False  # A tracked file has had it.
    slot: str | None = None  # The slot that its object serves; None where only the vault has it.
    sealed: bool = False  # A log's seal that is in force needs it.
    thinned: bool = False  # Some copy dropped it, and no file has had it since.
    repeated: bool = False  # More than one event has recorded it.

    @property
    def is_a_state(self) -> bool:
        """Whether it counts as a tracked file's history. What a slot has too is the slot's."""
        return self.tracked and not self.slot


class Rescue(Struct, frozen=True, gc=False):
    blake3: str
    size: int
    path: str
    time: str


class Log(Struct, omit_defaults=True):
    length: int = 0
    chain: str = ""
    chain_before: str = ""  # Before the last seal, which a later one may replace.
    breach: Breached | None = None
    long_seals: list[tuple[int, str]] = []  # The offset and digest of each that the vault holds.


class ManifestMark(Struct, frozen=True):
    """The last commit that the manifest shows."""

    head: str
    logs: dict[str, tuple[int, str]]


class Summary(Struct):
    """The small part of the state."""

    head: str = ""
    started: Started | None = None
    commits: int = 0
    format: int = 0
    config: Configured | None = None
    mark: ManifestMark | None = None
    slot_count: int = 0
    logs: dict[str, Log] = {}
    foreign_top: dict[str, Any] = {}
    spent: dict[str, int] = {}  # By name, the highest number that a lost record may have given.
    absolute_paths: bool = False  # Another tool's entries have a `path`, so all need one.
    has_moves: bool = False  # Until some slot is renamed, no reader need look for former names.
    tracked_bytes: int = 0  # The most disk that all tracked files' states so far could take.


class State(Struct):
    summary: Summary = field(default_factory=Summary)
    slots: MutableMapping[str, Slot] = {}
    files: MutableMapping[str, Tracked] = {}
    objects: MutableMapping[str, Blob] = {}
    rescued: MutableMapping[str, Rescue] = {}
    foreign: MutableMapping[str, Any] = {}  # Other tools' manifest entries, by slot.
    texts: MutableMapping[str, str] = {}  # Their long texts, by stand-in; see `long_text`.
    slot_at: MutableMapping[str, str] = {}  # By folded current name, past ones too.
    spelling: MutableMapping[str, str] = {}  # Slot names by folded form, where that differs.
    folders: MutableMapping[str, int] = {}  # Those with held paths in them; see `clashes`.
    pages: MutableMapping[str, list[Version]] = {}  # Only for the cache; see `checkpoint`.

    def next_number(self, name: str, series: Series | None) -> int:
        """The number for a new version of the slot or file of this name, which may be new."""
        return max(series.next_number if series else 1, self.summary.spent.get(name, 0) + 1)
