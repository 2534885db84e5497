"""Versions as the reports see them: when each was recorded, and which entries are its own."""

from bisect import bisect_right
from collections.abc import Iterable

from msgspec import Struct

from ..model import records
from ..model.clock import timestamp
from ..model.records import Commit, Version
from ..model.refs import label
from ..model.state import Series, Slot, State, Tracked
from .mentions import Mention

NEVER = 1 << 62  # Stands for the commit of what no commit holds yet.


class Take(Struct, eq=False):
    """A version that was made, as opposed to a copy that the store made of one."""

    line: "Line"
    version: Version
    commit: int
    recorded: str
    mentions: list[Mention] = []
    # When it was made, as far as its entry and its neighbours tell.
    time: str = ""
    # The same, unless that contradicts the journal's order, as an old file or a wrong clock can.
    since: str = ""

    @property
    def ref(self) -> str:
        return label(self.line.series, self.version)

    @property
    def calls(self) -> list[Mention]:
        return [mention for mention in self.mentions if mention.entry.type == "generation"]

    @property
    def kept(self) -> bool:
        return self.version.blake3 in self.line.kept


class Line(Struct, eq=False):
    """A slot or a tracked file, with its takes in order."""

    series: Series
    current: Version | None
    kept: set[str]  # The digests of its current and tagged versions.
    takes: list[Take] = []
    by_number: dict[int, Take] = {}  # A copy's number leads to its original.
    by_digest: dict[str, list[Take]] = {}
    by_file: dict[str, Take] = {}
    tags: dict[int, list[str]] = {}
    returns: list[tuple[str, Take]] = []  # When an earlier take became current again.
    unmatched: list[Mention] = []

    @property
    def path(self) -> str:
        return self.series.path if isinstance(self.series, Slot) else self.series.name


class Change(Struct, frozen=True):
    """A commit made a version current, or with no version, deleted the file."""

    commit: int
    version: int | None
    is_promotion: bool = False


class Past:
    """The order in which the journal learnt of versions and of log lines."""

    def __init__(self, commits: Iterable[tuple[str, Commit]]) -> None:
        self.started: str | None = None
        self.added: dict[tuple[type, str, int], tuple[int, str]] = {}
        self.promoted: dict[str, list[tuple[str, int]]] = {}
        self.deleted: dict[str, list[str]] = {}
        self._seals: dict[str, list[tuple[int, int]]] = {}
        self.changes: dict[tuple[type, str], list[Change]] = {}
        self.times: list[str] = []  # Each commit's, by the clock that it was made under.
        # The same, never going backward. A commit from a clock that was set back, or that was
        # ahead of today, counts as made right after the one before it.
        self.ordered_times: list[str] = []
        now, latest = timestamp(), ""
        for index, (_, commit) in enumerate(commits):
            latest = max(latest, commit.time) if commit.time <= now else latest or now
            self.times.append(commit.time)
            self.ordered_times.append(latest)
            self.started = self.started or commit.time
            for event in commit.events:
                self._note(event, index, commit.time)

    def sealed_in(self, mention: Mention) -> int:
        seals = self._seals.get(mention.entry.log, [])
        at = bisect_right(seals, (mention.offset, NEVER))
        return seals[at][1] if at < len(seals) else NEVER

    def _changed(self, kind: type, name: str, change: Change) -> None:
        self.changes.setdefault((kind, name), []).append(change)

    def _note(self, event: records.Event, index: int, time: str) -> None:
        match event:
            case records.Added():
                self.added[Slot, event.slot, event.take.version] = index, time
                self._changed(Slot, event.slot, Change(index, event.take.version))
            case records.FileChanged():
                self.added[Tracked, event.path, event.take.version] = index, time
                self._changed(Tracked, event.path, Change(index, event.take.version))
            case records.FileDeleted():
                self.deleted.setdefault(event.path, []).append(time)
                self._changed(Tracked, event.path, Change(index, None))
            case records.Promoted():
                self.promoted.setdefault(event.slot, []).append((time, event.version))
                self._changed(Slot, event.slot, Change(index, event.version, is_promotion=True))
            case records.Sealed():
                seals = self._seals.setdefault(event.path, [])
                while seals and seals[-1][0] > event.offset:
                    seals.pop()
                seals.append((event.offset + event.length, index))
            case records.Accepted():
                self._seals[event.path] = []


def lines_of(state: State, past: Past) -> tuple[dict[str, Line], dict[str, Line]]:
    """Those of the slots, and those of the tracked files."""
    return (
        {name: _line(slot, slot.vacant, past) for name, slot in state.slots.items()},
        {path: _line(file, file.deleted, past) for path, file in state.files.items()},
    )


def _line(series: Series, absent: bool, past: Past) -> Line:
    current = None if absent else series.current
    kept = (current, *map(series.find, series.tags.values()))
    line = Line(series, current, {version.blake3 for version in kept if version})
    for tag, number in series.tags.items():
        line.tags.setdefault(number, []).append(tag)
    for version in series.versions:
        key = (type(series), series.name, version.version)
        commit, recorded = past.added.get(key, (NEVER, version.created))
        same_bytes = line.by_digest.setdefault(version.blake3, [])
        if same_bytes and version.origin in ("demoted", "restored"):
            take = line.by_number.get(version.demoted_from or 0, same_bytes[-1])
            if version.origin == "restored":
                line.returns.append((recorded, take))
        else:
            take = Take(line, version, commit, recorded)
            line.takes.append(take)
            same_bytes.append(take)
        line.by_number[version.version] = take
        if version.file:
            line.by_file[version.file] = take
    for time, number in past.promoted.get(series.name, ()) if isinstance(series, Slot) else ():
        if number in line.by_number:
            line.returns.append((time, line.by_number[number]))
    return line
