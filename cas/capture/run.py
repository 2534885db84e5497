"""Running a command with snapshots before, during and after it, and a record of the run.

The command keeps our terminal and process group, and gets the signals that are sent to us.
"""

import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from msgspec import Struct, to_builtins

from ..logs.masking import program_only
from ..model import operations
from ..model.clock import timestamp
from ..model.errors import CasError, Rejected, in_words
from ..model.records import Noted
from ..model.state import State
from ..model.steps import YOU, Cause
from ..reconcile.writer import transaction
from ..remote.auto import AutoPusher
from ..store import files, history, runs
from ..store.handle import Store
from ..store.vault import Vault
from ..tools import Tool, all_tools
from .causes import cause, mark_step
from .guard import Guard
from .snapshot import Snapshot
from .watch import Follower, nudging, prepare, warning_once

_NOT_RUNNABLE, _NOT_FOUND = 126, 127

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_PASSED_ON = _FROM_TERMINAL | {
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGCONT,
}
_HELD = _PASSED_ON | {signal.SIGCHLD}
# Python ignores these, and a command would inherit that.
_RESET = (signal.SIGPIPE, signal.SIGXFSZ)
_SIGNAL_POLL_S = 0.05
SIGNALLED = 128


class Run(Struct):
    """What is known of a run. The journal records the fields up to `dropped_tasks`."""

    id: str
    command: list[str]  # Only the program's name, because arguments may hold secrets.
    started: str
    ended: str = ""
    exit_code: int = 0
    guard: bool = False
    user_files_changed: list[str] = []
    put_back: list[str] = []
    dropped_tasks: list[str] = []
    step: int | None = None  # The step that marks its start. None if that could not be recorded.
    # What all steps since then did together, whether a watcher, a hook or a command recorded them.
    added: list[str] = []
    changed: list[str] = []
    deleted: list[str] = []
    undo: str | None = None  # The command that takes all of that back.
    left_out: list[str] = []  # Files and folders that are not kept, and cannot be rebuilt.
    warnings: list[str] = []  # About what is not protected.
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
    store = warning_once(store)
    prepare(store, operations.RUN)
    with runs.at_work(store.root):
        return _run(store, command, guarded)


def _run(store: Store, command: Sequence[str], guarded: bool) -> Run:
    on_snapshot: list[Callable[[Snapshot], None]] = []

    def report(result: Snapshot) -> None:
        for call in on_snapshot:
            call(result)

    store.cause = cause(store.root, operations.RUN.name, shlex.join(command))
    follower = Follower(store, report)
    follower.snapshot(cause=Cause(YOU))
    guard = Guard(store)
    if guarded:
        for path in guard.unguarded:
            store.warn(f"{path} could not be stored as it is now, so it is not guarded")
        guard.begin()
    task_files = TaskFiles(store.root, history.load(store.root).state)
    # Arguments are cut off at the first space, so drop the folder, whose name may have one.
    program = os.path.basename(command[0]) if os.path.isfile(command[0]) else command[0]
    done = Run(os.urandom(6).hex(), program_only([program]), timestamp(), guard=guarded)
    _note(store, "run-start", done, _AT_START)
    with suppress(CasError, OSError):  # The note before it has met the same trouble, and said so.
        done.step = mark_step(store, store.cause)
    with ExitStack() as cleanup:
        # Threads inherit the signal mask, so all of them start in here.
        with holding_signals() as mask:
            pusher = cleanup.enter_context(closing(AutoPusher(store)))
            on_snapshot.append(nudging(pusher.nudge))
            pusher.nudge()
            stop = threading.Event()
            cleanup.callback(stop.set)
            following = _in_background(follower.follow, stop)
            patrolling = _in_background(guard.patrol, stop) if guarded else None
            done.exit_code = _execute(store, command, mask)
            done.ended = timestamp()
            stop.set()
            follower.recover_store()
            if patrolling:
                patrolling.join()
                guard.enforce()
        try:
            following.join()
            done.last_snapshot = follower.snapshot()
        finally:  # Also when a second Ctrl-C cuts a long copy short.
            guard.put_back.update(follower.came_back)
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
        pid = _spawn(command, mask, {**os.environ, runs.VARIABLE: store.root})
    except OSError as error:
        is_a_line = isinstance(error, FileNotFoundError) and len(command[0].split()) > 1
        advice = "; for a line of shell, give `-- sh -c LINE`" if is_a_line else ""
        store.warn(f"cannot run {command[0]}: {error.strerror}{advice}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    return _wait_for(pid)


def _sum_up(store: Store, done: Run, guard: Guard, task_files: TaskFiles) -> None:
    done.put_back, done.replaced = sorted(guard.put_back), sorted(guard.replaced)
    try:
        state = history.load(store.root).state
        done.user_files_changed = guard.user_files_changed(state)
        done.dropped_tasks = task_files.dropped(state)
    except (CasError, OSError) as error:
        store.warn(f"what the run changed cannot be told: {in_words(error)}")


def _note(store: Store, subject: str, done: Run, keys: Sequence[str]) -> None:
    data: dict[str, Any] = {key: to_builtins(getattr(done, key)) for key in keys}
    try:
        with transaction(store, operations.RUN) as txn:
            txn.emit(Noted(subject, data))
    except (CasError, OSError) as error:
        store.warn(f"the run could not be recorded: {in_words(error)}")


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


@contextmanager
def holding_signals() -> Iterator[set[int]]:
    """Queue signals, also in threads that start meanwhile. Yields the earlier signal mask."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
    try:
        yield set(before)
    finally:
        while pending := signal.sigpending() & (_HELD - before):
            signal.sigwait(pending)  # They were meant for the command, which has ended.
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _spawn(command: Sequence[str], mask: set[int], environment: dict[str, str]) -> int:
    return os.posix_spawnp(command[0], [*command], environment, setsigmask=mask, setsigdef=_RESET)


def _wait_for(pid: int) -> int:
    """The exit code as a shell gives it: 128 + N for death by signal N."""
    while True:
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else SIGNALLED - code
        if changed and is_in_foreground():
            os.kill(os.getpid(), signal.SIGSTOP)  # The shell takes the terminal back only then.
        number, went_to_group = _next_signal()
        with suppress(ProcessLookupError, PermissionError):
            # The terminal has sent a Ctrl-C to the command too, unless that left our group.
            if number in _PASSED_ON and not (went_to_group and os.getpgid(pid) == os.getpgrp()):
                os.kill(pid, number)


def is_in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _next_signal() -> tuple[int, bool]:
    """The next signal's number (0 for none), and whether the terminal sent it to our group."""
    if sys.platform == "linux":
        if (info := signal.sigtimedwait(_HELD, _SIGNAL_POLL_S)) is None:
            return 0, False
        return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code > 0
    # Elsewhere the sender is not known.
    if not (pending := signal.sigpending() & _HELD):
        time.sleep(_SIGNAL_POLL_S)
        return 0, False
    number = signal.sigwait(pending)
    return number, number in _FROM_TERMINAL and is_in_foreground()
