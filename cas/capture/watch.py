"""Taking a snapshot whenever files have stopped changing, without disturbing the job beside us."""

import copy
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from ..model import operations
from ..model.errors import Failed, in_words
from ..model.steps import Cause
from ..reconcile.writer import transaction
from ..remote.auto import AutoPusher
from ..store import shelter
from ..store.handle import Store
from . import known_files, returning, stamps
from .adopt import adopt_if_new
from .causes import busy_message, caused_by
from .free_space import floor_message
from .sessions import Session
from .snapshot import Outcome, Snapshot, capture

IDLE_S = 0.2
_POLL_MS = 250
_RETRY_S = 2.0
_LONGEST_REST_S = 1.0
# The hook after a tool call records its changes as one step. A call that takes longer is watched.
_LONGEST_CALL_S = 120
# A file that has not held still for this long is named, since nothing is protecting it.
_LONGEST_BUSY_S = 30


def warning_once(store: Store) -> Store:
    """The same store, but a warning is given once, and a closed terminal does not stop the work."""
    said: set[str] = set()

    def warn(message: str) -> None:
        if message not in said:
            said.add(message)
            with suppress(OSError):
                store.warn(message)

    twin = copy.copy(store)
    twin.warn = warn
    return twin


class Follower:
    """Once started it raises nothing: a snapshot that fails is reported and tried again."""

    def __init__(self, store: Store, report: Callable[[Snapshot], None]) -> None:
        self._store = store
        self._report = report
        self._last: Outcome | None = None
        self._retry_at: float | None = None
        self._is_below_floor = False
        self._has_failed = False
        self._busy_since: dict[str, float] = {}
        self._shelter = shelter.find(store.root)
        self.came_back: set[str] = set()  # Working files that returned with the store.

    def recover_store(self) -> None:
        """Bring back from the shelter whatever the job has deleted of the store."""
        try:
            if self._shelter:
                self.came_back.update(returning.bring_back(self._store, self._shelter))
        except Exception as error:
            self._store.warn(f"the store could not be brought back: {in_words(error)}")

    def snapshot(self, idle_s: float = 0, cause: Cause | None = None) -> Snapshot | None:
        """Without a `cause`, the step has the store's."""
        self._retry_at = None
        # A folder that is gone altogether may have been deleted on purpose.
        if returning.is_gone(self._store) and os.path.isdir(self._store.root):
            self.recover_store()
        try:
            store = caused_by(self._store, cause) if cause else self._store
            self._last = capture(store, unattended=True, idle_s=idle_s)
            self._shelter = self._shelter or shelter.find(self._store.root)
            self._note_floor(self._last.snapshot.no_room)
        except Exception as error:
            self._store.warn(f"a snapshot failed: {in_words(error)}")
            self._has_failed, self._retry_at = True, time.monotonic() + _RETRY_S
            return None
        self._has_failed = False
        for line in self._last.snapshot.failures():
            self._store.warn(line)
        self._report(self._last.snapshot)
        return self._last.snapshot

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            folders = self._folders()
            for _ in self._wake_ups(folders, stop):
                began = time.thread_time()
                if not self._is_in_a_call():
                    if self._is_due():
                        self.snapshot(IDLE_S)
                    self.name_busy_files(_LONGEST_BUSY_S)
                # Leave most of a core to the job, however large the project.
                stop.wait(min(5 * (time.thread_time() - began), _LONGEST_REST_S))
                if self._folders() != folders:
                    break

    def name_busy_files(self, after_s: float = 0) -> None:
        now, busy = time.monotonic(), self._last.snapshot.busy if self._last else ()
        self._busy_since = {path: self._busy_since.get(path, now) for path in busy}
        for path, since in self._busy_since.items():
            if now - since >= after_s:
                self._store.warn(busy_message(path))

    def _is_in_a_call(self) -> bool:
        return bool(Session(self._store.root).open_calls(within_s=_LONGEST_CALL_S))

    def _folders(self) -> list[str]:
        return self._last.folders if self._last else [""]

    def _wake_ups(self, folders: list[str], stop: threading.Event) -> Iterator[object]:
        """Yields when it is time to look again. Changes are found by stat, so none is missed."""
        from watchfiles import watch

        # Folder by folder, so that ignored trees cost no watches.
        with suppress(OSError, RuntimeError):
            yield from watch(
                *map(self._store.path, folders),
                watch_filter=None,
                recursive=False,
                debounce=_POLL_MS,
                rust_timeout=_POLL_MS,
                yield_on_timeout=True,
                stop_event=stop,
            )
        # A folder has gone, or the system has no watches left.
        while not stop.wait(_POLL_MS / 1000):
            yield None

    def _is_due(self) -> bool:
        if self._retry_at is not None and time.monotonic() >= self._retry_at:
            return True
        if self._has_failed:
            return False
        if returning.is_gone(self._store):
            return True
        last, root = self._last, self._store.root
        if last is None or last.stamps is None or not stamps.still_hold(root, last.stamps):
            return True
        busy = map(self._store.path, last.snapshot.busy)
        return not all(known_files.is_being_written(location, IDLE_S) for location in busy)

    def _note_floor(self, no_room: list[str]) -> None:
        if no_room:
            self._retry_at = time.monotonic() + _RETRY_S
            if not self._is_below_floor:
                self._store.warn(floor_message(no_room))
        self._is_below_floor = bool(no_room)


def nudging(push: Callable[[], None]) -> Callable[[Snapshot], None]:
    """Push when history has grown, also where a hook and not the snapshot has recorded it."""
    head = None

    def nudge(result: Snapshot) -> None:
        nonlocal head
        if result.head != head:
            head = result.head
            push()

    return nudge


def prepare(store: Store, op: operations.Operation) -> None:
    """Raise if the store could never be written. A full disk or a busy lock may clear up."""
    adopt_if_new(store)
    with suppress(Failed, OSError), transaction(store, op):
        pass


def watch(store: Store, stop: threading.Event, report: Callable[[Snapshot], None]) -> None:
    """Take snapshots until `stop` is set, and then one more. `report` gets those with changes."""
    store = warning_once(store)
    prepare(store, operations.WATCH)
    store.cause = Cause(operations.WATCH.name)
    with closing(AutoPusher(store)) as pusher:
        nudge = nudging(pusher.nudge)

        def on_snapshot(result: Snapshot) -> None:
            for path in result.damaged_logs:
                store.warn(f"sealed lines of {path} were changed; see `ralph-cas verify`")
            nudge(result)
            if result.changes:
                report(result)

        follower = Follower(store, on_snapshot)
        follower.snapshot(IDLE_S)
        follower.follow(stop)
        if follower.snapshot() is None:
            raise Failed("the last snapshot failed; remove the cause and run `ralph-cas snapshot`")
        follower.name_busy_files()
