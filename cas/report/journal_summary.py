"""The breaches, repairs, purges and runs that a journal records."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ..logs.masking import program_only
from ..model import records
from ..model.names import split_name
from ..model.records import Commit
from ..model.renames import with_stem
from ..model.text import counted
from ..reconcile.findings import Finding
from ..store.layout import MANIFEST


class Breach(Struct):
    """A log or a stored version that was changed, where only adding is allowed."""

    time: str | None  # When it was noticed; None if this audit is the first to notice.
    path: str
    kind: str
    line: int | None
    found: str | None = None  # The hash by which `get` gives the file as it was found.
    status: str = "open"  # open, repaired, accepted or undone
    resolved: str | None = None
    reason: str | None = None


class Action(Struct, frozen=True):
    time: str
    action: str  # repaired, rescued, thinned, purged or redacted
    path: str
    detail: str


class Run(Struct, frozen=True):
    id: str
    command: list[str]
    started: str
    ended: str | None = None  # None while it runs, and for ever if it was killed.
    exit_code: int | None = None
    guard: bool = False
    user_files_changed: list[str] = []
    put_back: list[str] = []
    dropped_tasks: list[str] = []
    deleted: list[str] = []  # Those of `user_files_changed` that were gone when it ended.


_BREAKS_APPEND_ONLY = ("missing", "edited", "log-truncated", "log-edited", "log-reordered")
_PUT_NAMES_BACK = ("put", "promote", "restore", "recover", "pull")


class JournalSummary:
    """`problems` are what `verify` finds now, which tells whether a breach is still open."""

    def __init__(self, commits: Iterable[tuple[str, Commit]], problems: list[Finding]) -> None:
        self.breaches: list[Breach] = []
        self.actions: list[Action] = []
        self.runs: dict[str, Run] = {}
        self._open: dict[str, list[Breach]] = {}
        self._archives: set[str] = set()  # The .vN names that versions have.
        self._archives_of: dict[str, dict[int, str]] = {}  # The same, by slot and version.
        self._deleted: set[str] = set()
        for _, commit in commits:
            self._follow_deletions(commit)
            self._read(commit)
            self._follow_archives(commit)
        present = {each.path: each for each in problems if each.kind in _BREAKS_APPEND_ONLY}
        for path in self._open.keys() - present.keys():
            self._close(path, "undone", None)
        self.breaches += (
            Breach(None, path, each.kind, each.line)
            for path, each in present.items()
            if path not in self._open
        )

    def _read(self, commit: Commit) -> None:
        time = commit.time
        rescued = {e.path: e.blake3 for e in commit.events if isinstance(e, records.Rescued)}
        mended = set()
        for event in commit.events:
            match event:
                case records.Breached():
                    self._breached(event, time)
                case records.Mended():
                    self._close(event.path, "repaired", time)
                    mended.add(event.path)
                case records.Accepted():
                    self._close(event.path, "accepted", time, event.reason)
                case records.Repaired() if event.kind in _BREAKS_APPEND_ONLY:
                    if event.path in self._archives and event.path in self._open:
                        self._close(event.path, "repaired", time)
                    elif event.path not in mended:
                        found = rescued.get(event.path)
                        breach = Breach(time, event.path, event.kind, None, found, "repaired", time)
                        self.breaches.append(breach)
                case records.Repaired():
                    detail = f"{event.kind}: {event.detail}"
                    self.actions.append(Action(time, "repaired", event.path, detail))
                case records.Rescued() if event.path in self._archives:
                    self.breaches.append(Breach(time, event.path, "edited", None, event.blake3))
                    self._open.setdefault(event.path, []).append(self.breaches[-1])
                    if commit.op in _PUT_NAMES_BACK:
                        self._close(event.path, "repaired", time)
                case records.Rescued() if event.path != MANIFEST:  # That one is routine.
                    detail = f"ralph-cas get {event.blake3[:16]}"
                    self.actions.append(Action(time, "rescued", event.path, detail))
                case records.Redacted():
                    what = ", ".join(event.logs) or "history"
                    detail = f"a secret, in {counted(len(event.records), 'record')}"
                    detail += f" and {counted(len(event.erased), 'stored file')}"
                    self.actions.append(Action(time, "redacted", what, detail))
                case records.Thinned():
                    detail = counted(len(event.digests), "earlier state")
                    self.actions.append(Action(time, "thinned", "history", detail))
                case records.Purged():
                    gone = [(name, f"v{number}") for name, number in event.versions + event.files]
                    gone += ((digest[:16], "rescued bytes") for digest in event.rescued)
                    self.actions += (Action(time, "purged", *each) for each in gone)
                case records.Noted(subject="run" | "run-start"):
                    self.runs[event.data["id"]] = _run(event.data, self._deleted)
                case records.Noted(
                    subject="overwritten", data={"path": str(path), "blake3": str(new)}
                ):
                    reason = "it became a version, and the one before is kept"
                    breach = Breach(time, path, "overwritten", None, new, "accepted", time, reason)
                    self.breaches.append(breach)

    def _follow_deletions(self, commit: Commit) -> None:
        for event in commit.events:
            if isinstance(event, records.FileDeleted):
                self._deleted.add(event.path)
            elif isinstance(event, records.FileChanged):
                self._deleted.discard(event.path)

    def _follow_archives(self, commit: Commit) -> None:
        for event in commit.events:
            match event:
                case records.Added(take=take) if take.file:
                    self._archive(event.slot, take.version, take.file)
                case records.Archived():
                    self._archive(event.slot, event.version, event.file)
                case records.Moved():
                    old = self._archives_of.pop(event.slot, {})
                    self._archives.difference_update(old.values())
                    for number, path in old.items():
                        new = with_stem(path, split_name(path)[0], event.stem)
                        self._archive(event.name, number, new)
                case records.Purged():
                    for slot, number in event.versions:
                        self._archives.discard(self._archives_of.get(slot, {}).pop(number, ""))

    def _archive(self, slot: str, number: int, path: str) -> None:
        self._archives.add(path)
        self._archives_of.setdefault(slot, {})[number] = path

    def _breached(self, event: records.Breached, time: str) -> None:
        earlier = self._open.setdefault(event.path, [])
        # Each command that meets the same damage records it again.
        if not earlier or (earlier[-1].kind, earlier[-1].line) != (event.kind, event.line):
            earlier.append(Breach(time, event.path, event.kind, event.line, event.found))
            self.breaches.append(earlier[-1])

    def _close(self, path: str, status: str, time: str | None, reason: str | None = None) -> None:
        for breach in self._open.pop(path, ()):
            breach.status, breach.resolved, breach.reason = status, time, reason


def _run(data: dict[str, Any], deleted: set[str]) -> Run:
    known = {key: data[key] for key in Run.__struct_fields__ if key in data}
    known["command"] = program_only(data["command"])
    known["deleted"] = sorted(deleted.intersection(data.get("user_files_changed", ())))
    return Run(**known)
