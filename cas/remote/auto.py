"""Pushing in the background, for `run` and `watch`."""

import threading
import time
from contextlib import suppress

from ..model.errors import CasError, Failed
from ..store import history
from ..store.handle import Store
from .remotes import choose, in_force

# How long `close` waits for a remote to answer at all, and then for each further sign of life.
ANSWER_S = 2.0
STALL_S = 15.0
_ASK_EVERY_S = 0.5
_PAUSE_S = 2.0
_PAUSE_AFTER_FAILURE_S = 30.0


class AutoPusher:
    """Keeps the --auto remotes up to date. A failure is only ever a warning."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._workers: dict[str, _Worker] = {}

    def nudge(self) -> None:
        """Say that there may be something new. Never waits for a remote."""
        for name in self._auto_remotes():
            if name not in self._workers:
                self._workers[name] = _Worker(self._store, name)
            self._workers[name].wanted.set()

    def close(self) -> None:
        """Push a last time, waiting only for as long as a remote shows signs of life."""
        self.nudge()
        workers, self._workers = self._workers.values(), {}
        for worker in workers:
            worker.ask_to_finish()
        for worker in workers:
            worker.wait()

    def _auto_remotes(self) -> list[str]:
        root = self._store.root
        try:
            remotes = in_force(root, history.load(root).state).remotes
        except (CasError, OSError) as error:
            self._store.warn(f"nothing was pushed: {error}")
            return []
        return [name for name, remote in remotes.items() if remote.auto]


class _Worker:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self.wanted = threading.Event()
        self._closing = threading.Event()
        self._abandoned = False
        self._deadline = 0.0
        self._last_error = ""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def ask_to_finish(self) -> None:
        self._deadline = max(self._deadline, time.monotonic() + ANSWER_S)
        self._closing.set()
        self.wanted.set()
        threading.Thread(target=self._keep_asking, daemon=True).start()

    def wait(self) -> None:
        while self._thread.is_alive() and (left := self._deadline - time.monotonic()) > 0:
            self._thread.join(min(left, 0.1))
        if self._thread.is_alive():
            self._warn("it does not answer")
            self._abandoned = True

    def _run(self) -> None:
        last = False
        while not (last or self._abandoned):
            self.wanted.wait()
            self.wanted.clear()
            last = self._closing.is_set()
            pushed = self._push()
            if self._closing.wait(_PAUSE_S if pushed else _PAUSE_AFTER_FAILURE_S) or not pushed:
                self.wanted.set()

    def _keep_asking(self) -> None:
        """Extend the wait for as long as the remote answers a small request.

        On a slow line, one upload or one sync can take minutes and report no progress.
        """
        from .backend import connect
        from .histories import FOLDER

        backend = None
        self._thread.join(_ASK_EVERY_S)
        while self._thread.is_alive() and not self._abandoned:
            with suppress(CasError, OSError):
                if backend is None and (url := self._url()):
                    backend = connect(url, patient=False)
                if backend:
                    backend.sizes(FOLDER, "~")  # No segment sorts after it, so this is quick.
                    self._allow(STALL_S)
            self._thread.join(_ASK_EVERY_S)

    def _url(self) -> str | None:
        """None if the remote has been removed meanwhile."""
        root = self._store.root
        settings = in_force(root, history.load(root).state)
        return choose(root, settings, self._name)[1] if self._name in settings.remotes else None

    def _push(self) -> bool:
        self._allow(STALL_S)
        from .push import push

        try:
            if self._url():
                push(
                    self._store,
                    self._name,
                    seal=False,
                    progress=lambda done, total: self._allow(STALL_S),
                    on_contact=lambda: self._allow(ANSWER_S),
                )
        except (CasError, OSError) as error:
            self._warn(str(error))
            return False
        finally:
            self._deadline = time.monotonic() + ANSWER_S
        self._last_error = ""
        return True

    def _allow(self, seconds: float) -> None:
        if self._abandoned:
            raise Failed("given up")
        self._deadline = time.monotonic() + seconds

    def _warn(self, cause: str) -> None:
        if cause != self._last_error and not self._abandoned:
            self._last_error = cause
            self._store.warn(f"not pushed to {self._name}, and still safe here: {cause}")
