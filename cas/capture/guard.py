"""Putting back the user's files when they change, and required files when they vanish."""

import os
import subprocess
import threading
import time
from contextlib import suppress

from msgspec.structs import replace

from ..model import operations
from ..model.errors import Damaged, Rejected, in_words
from ..model.records import Version
from ..model.settings import Rule
from ..model.state import State, Tracked
from ..reconcile import log_repair
from ..reconcile.converge import newest_here
from ..reconcile.record import bring
from ..reconcile.rules import Rules
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store import files, history
from ..store.handle import Store
from ..store.survey import Survey
from ..store.vault import Vault
from . import known_files, returning
from .guard_git import GitUndo, NotNow
from .snapshot import look_ahead

_POLL_S = 0.1
# Long enough for a save by delete and rewrite, or the rest of an `rm -rf`.
_GRACE_S = 0.25
_RETRY_S = 2.0
_GIT_POLL_S = 1.0
STASH_GRACE_S = 30


class Guard:
    """Guards one run. It keeps the rules that it starts with, since the job may edit them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._journal = files.fingerprint_of(store.layout.journals[0])
        state, settings = look_ahead(store.root)
        self._rules = Rules(settings)
        self._survey = Survey(store.root)
        self._vault = Vault(self._survey)
        self._survey.digests.update(known_files.load(store.root))
        self._required, self._logs = self._must_exist(state), set(state.summary.logs)
        self._originals = {
            path: take
            for path, tracked in state.files.items()
            if (take := self._held(tracked)) and self._is_users(path)
        }
        self._known_at_start = {path for path, each in state.files.items() if not each.deleted}
        # Going back to an older record would undo what the user did before the run.
        self.unguarded = [path for path in self._originals if self._differs(path)]
        for path in self.unguarded:
            del self._originals[path]
        self._absent_at_start = {path for path in self._originals if self._is_gone(path)}
        self._undone: set[str] = set()
        self.put_back: set[str] = set()
        self.replaced: set[str] = set()  # Those of them that had other bytes in their place.
        self._git: GitUndo | None = None
        self._git_due = 0.0

    def begin(self) -> None:
        """Just before the command starts: mend what is wrong already, and note what git holds."""
        self.enforce()
        self._git = GitUndo(self._store.root)

    def patrol(self, stop: threading.Event) -> None:
        wrong_since: dict[str, float] = {}
        rest_s = _POLL_S
        while not stop.wait(rest_s):
            began, now = time.thread_time(), time.monotonic()
            try:
                wrong_since = {path: wrong_since.get(path, now) for path in self._wrong()}
                rest_s = max(_POLL_S, min(10 * (time.thread_time() - began), _RETRY_S))
                due = [path for path, since in wrong_since.items() if now - since >= _GRACE_S]
                # `git stash pop` fails if a stashed file is back already.
                if due and not _has_fresh_stash(self._store.root):
                    finished = [path for path in due if not self._is_open(path)]
                    wrong_since |= dict.fromkeys(self._mend(finished), now + _RETRY_S)
                    wrong_since = {p: t for p, t in wrong_since.items() if t > now or p not in due}
                    self._git_due = 0
                # An edit that was staged may be committed at any later time.
                if now >= self._git_due:
                    self._git_due = now + _GIT_POLL_S
                    with suppress(NotNow):
                        self._undo_in_git()
            except Exception as error:
                self._store.warn(f"the guard cannot check the files: {in_words(error)}")
                rest_s = _RETRY_S

    def enforce(self) -> None:
        """Put back whatever is wrong now, without waiting."""
        try:
            self._mend(self._wrong())
            self._undo_in_git()
        except NotNow as error:
            self._store.warn(
                f"git may still hold the agent's change to {', '.join(sorted(self.put_back))}, "
                f"since {error}; commit what the guard put back"
            )
        except Exception as error:
            self._store.warn(f"the guard cannot check the files: {in_words(error)}")

    def user_files_changed(self, state: State) -> list[str]:
        """Those that were put back, and those that are now edited, gone or new."""
        now = (path for path in self._originals if self._differs(path) or self._is_gone(path))
        new = (
            path
            for path, tracked in state.files.items()
            if path not in self._known_at_start and not tracked.deleted and self._is_users(path)
            if tracked.current.kind != "folder"
        )
        missing_anyway = set(filter(self._is_gone, self._absent_at_start))
        return sorted({*self._undone, *now, *new} - missing_anyway)

    def _undo_in_git(self) -> None:
        there = {path for path in self.put_back if not self._is_gone(path)}
        if self._git is None or not there:
            return
        users = {path for path in there & self._originals.keys() if not self._differs(path)}
        for path in self._git.undo(users, there - self._originals.keys()):
            self._store.warn(f"committed the return of {path}, whose change was in git too")

    def _wrong(self) -> list[str]:
        journal = files.fingerprint_of(self._store.layout.journals[0])
        if journal and journal != self._journal:
            state, self._journal = history.load(self._store.root).state, journal
            self._vault = Vault(self._survey)  # A pull may have changed what is absent.
            self._required, self._logs = self._must_exist(state), set(state.summary.logs)
        gone = filter(self._is_gone, {*self._originals, *self._required, *self._logs})
        return sorted({*gone, *filter(self._differs, self._originals)})

    def _mend(self, paths: list[str]) -> list[str]:
        """Returns the paths that could not be put back."""
        if not paths or returning.is_gone(self._store):  # The run brings the store back first.
            return []
        try:
            with transaction(self._store, operations.GUARD) as txn:
                present = {path for path in paths if not self._is_gone(path)}
                done = [path for path in paths if self._plan(txn, path)]
                txn.steps.note_returned(done)
        except Exception as error:
            if len(paths) > 1 and isinstance(error, Rejected | Damaged | OSError):
                return [failed for path in paths for failed in self._mend([path])]
            self._store.warn(f"{paths[0]} could not be put back: {in_words(error)}")
            return paths
        self.put_back.update(done)
        self.replaced.update(present.intersection(done))
        self._undone.update((self._originals.keys() & done) - self._absent_at_start)
        self._absent_at_start.difference_update(done)
        return []

    def _plan(self, txn: Transaction, path: str) -> bool:
        take: Version | None = self._originals.get(path)
        if not (self._is_gone(path) or (take and self._differs(path))):
            return False
        if path in txn.state.summary.logs:
            log_repair.mend(txn, path)
            return True
        take = take or self._held(txn.state.files[path]) or txn.state.files[path].current
        note = f"from v{take.version}, by the guard"
        if not bring(txn, path, replace(take, origin="restored", note=note)):
            raise Damaged("no good copy is left; see `ralph-cas verify`")
        return True

    def _must_exist(self, state: State) -> set[str]:
        held = (tracked.name for tracked in state.files.values() if self._held(tracked))
        return {path for path in held if (rule := self._rule(path)) and rule.required}

    def _held(self, tracked: Tracked) -> Version | None:
        """The version to put back. A deleted file has none, nor has a secret that never came."""
        if tracked.deleted or tracked.current.kind == "folder":  # It is there to be filled.
            return None
        return newest_here(self._vault, tracked)

    def _rule(self, path: str) -> Rule | None:
        rule = self._rules.classify(path)
        return rule if rule and rule.treat == "tracked" else None

    def _is_users(self, path: str) -> bool:
        rule = self._rule(path)
        return rule is not None and rule.owner == "user"

    def _is_gone(self, path: str) -> bool:
        take = self._originals.get(path)
        exists = os.path.lexists if take and take.kind == "link" else os.path.exists
        return not exists(self._store.path(path))

    def _is_open(self, path: str) -> bool:
        """Whether it is still being written. If we replaced it now, the rest would be lost."""
        return known_files.is_being_written(self._store.path(path), 0)

    def _differs(self, path: str) -> bool:
        began = time.time_ns()
        try:
            seen = self._survey.entry(path)
        except (OSError, files.Changing):
            return True
        if seen and not known_files.has_stable_times(seen.status, began):
            self._survey.digests.pop(files.fingerprint(seen.status), None)
        if seen is None:
            return False
        take = self._originals[path]  # Of its mode, only the executable bit counts.
        return take.blake3 != seen.digest or bool((take.mode ^ seen.status.st_mode) & 0o100)


def _has_fresh_stash(root: str) -> bool:
    """Whether a `git stash` may be under way.

    git notes a stash before it removes any file, and drops it after they are all back.
    """
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        newest = subprocess.run(
            ["git", "stash", "list", "-1", "--format=%ct"],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=5,
        )
        return abs(time.time() - int(newest.stdout)) < STASH_GRACE_S
    return False
