"""Running a command with snapshots before, during and after, and a record of the run."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from msgspec import Struct, to_builtins

from ..logs.masking import program_only
from ..model import operations
from ..model.clock import timestamp
from ..model.errors import CasError, Rejected
from ..model.records import Noted
from ..model.state import State
from ..reconcile.writer import transaction
from ..remote.auto import AutoPusher
from ..store import files, history
from ..store.handle import Store
from ..store.vault import Vault
from ..tools import Tool, all_tools
from . import child
from .follower import Follower, describe, prepare, unrepeating
from .guard import Guard
from .snapshot import Snapshot

_NOT_RUNNABLE, _NOT_FOUND = 126, 127


class Run(Struct):
    """What the journal records of a run, and then what is only reported."""

    id: str
    command: list[str]  # Only the program's name, because arguments may hold secrets.
    started: str
    ended: str = ""
    exit_code: int = 0
    guard: bool = False
    user_files_changed: list[str] = []
    put_back: list[str] = []
    dropped_tasks: list[str] = []
    changed: list[str] = []  # Each slot, file and log that a snapshot found changed.
    replaced: list[str] = []  # Those put back over an edit, which is now a version.
    last_snapshot: Snapshot | None = None  # None if it failed.


_AT_START = ("id", "command", "started")
_AT_END = (
    *_AT_START,
    *("ended", "exit_code", "guard", "user_files_changed", "put_back", "dropped_tasks"),
)


class TaskFiles:
    """The tools' task files as a run found them, to tell afterwards which tasks were dropped."""

    def __init__(self, root: str, state: State) -> None:
        self._root = root
        with_settings = (tool for tool in all_tools() if tool.settings_file)
        self._settings = {tool: _text(f"{root}/{tool.settings_file}") for tool in with_settings}
        self._first = {path: _text(f"{root}/{path}") for path, _ in _task_files(state)}
        self._seen = {path: len(state.files[path].versions) for path in self._first}

    def dropped(self, state: State) -> list[str]:
        dropped, vault = [], Vault.of(self._root)
        for path, tool in _task_files(state):
            takes = state.files[path].versions[self._seen.get(path, 0) :]
            stored = (vault.sound_chunks(take.blake3) for take in takes if not take.purged)
            between = [_decoded(b"".join(map(bytes, chunks or ()))) for chunks in stored]
            texts = [self._first.get(path, ""), *between, _text(f"{self._root}/{path}")]
            dropped += tool.dropped_tasks(texts, self._settings.get(tool, ""))
        return dropped


def run(store: Store, command: Sequence[str], *, guarded: bool = False) -> Run:
    if not (command and command[0]) or any("\0" in word for word in command):
        raise Rejected("give a command to run, as in `ralph-cas run -- ralph --monitor`")
    store = unrepeating(store)
    prepare(store, operations.RUN)
    changed: set[str] = set()
    on_change: list[Callable[[], None]] = []

    def report(taken: Snapshot) -> None:
        changed.update(change.name for change in taken.changes)
        for call in on_change if taken.changes else ():
            call()

    follower = Follower(store, report)
    follower.take()
    changed.clear()
    guard = Guard(store)
    if guarded:
        for path in guard.unguarded:
            store.warn(f"{path} could not be stored as it is now, so it is not guarded")
        guard.begin()
    task_files = TaskFiles(store.root, history.load(store.root).state)
    # The folder of a real program may have a space in its name, which is no start of arguments.
    program = os.path.basename(command[0]) if os.path.isfile(command[0]) else command[0]
    done = Run(os.urandom(6).hex(), program_only([program]), timestamp(), guard=guarded)
    _note(store, "run-start", done, _AT_START)
    with ExitStack() as cleanup:
        # Threads inherit the signal mask, so all of them start in here.
        with child.holding_signals() as mask:
            pusher = cleanup.enter_context(closing(AutoPusher(store)))
            on_change.append(pusher.nudge)
            pusher.nudge()
            stop = threading.Event()
            cleanup.callback(stop.set)
            following = _in_background(follower.follow, stop)
            patrolling = _in_background(guard.patrol, stop) if guarded else None
            done.exit_code = _execute(store, command, mask)
            done.ended = timestamp()
            stop.set()
            if patrolling:
                patrolling.join()
                guard.enforce()
        try:
            following.join()
            done.last_snapshot = follower.take()
        finally:  # Also when a second Ctrl-C cuts a long copy short.
            done.changed = sorted(changed)
            _sum_up(store, done, guard, task_files)
            _note(store, "run", done, _AT_END)
            pusher.nudge()
    return done


def _in_background(
    work: Callable[[threading.Event], None], stop: threading.Event
) -> threading.Thread:
    thread = threading.Thread(target=work, args=(stop,), daemon=True)
    thread.start()
    return thread


def _execute(store: Store, command: Sequence[str], mask: set[int]) -> int:
    try:
        pid = child.start(command, mask)
    except OSError as error:
        store.warn(f"cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    return child.wait(pid)


def _sum_up(store: Store, done: Run, guard: Guard, task_files: TaskFiles) -> None:
    done.put_back, done.replaced = sorted(guard.put_back), sorted(guard.replaced)
    try:
        state = history.load(store.root).state
        done.user_files_changed = guard.user_files_changed(state)
        done.dropped_tasks = task_files.dropped(state)
    except (CasError, OSError) as error:
        store.warn(f"what the run changed cannot be told: {describe(error)}")


def _note(store: Store, subject: str, done: Run, keys: Sequence[str]) -> None:
    data: dict[str, Any] = {key: to_builtins(getattr(done, key)) for key in keys}
    try:
        with transaction(store, operations.RUN) as txn:
            txn.emit(Noted(subject, data))
    except (CasError, OSError) as error:
        store.warn(f"the run could not be recorded: {describe(error)}")


def _task_files(state: State) -> list[tuple[str, Tool]]:
    tools = {tool.task_file: tool for tool in all_tools()}
    return [
        (path, tool) for path in sorted(state.files) if (tool := tools.get(os.path.basename(path)))
    ]


def _text(location: str) -> str:
    is_readable = os.path.isfile(location) and os.access(location, os.R_OK)
    data = files.read_bytes(location) if is_readable else None
    return _decoded(data or b"")


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")
