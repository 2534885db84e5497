from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..model.errors import Rejected
from .base import Verbs, verb

if TYPE_CHECKING:
    from threading import Event

    from ..capture.hooks import SettingsFile
    from ..capture.run import Run
    from ..capture.snapshot import Snapshot


class RunVerbs(Verbs):
    @verb
    def run(self, command: Sequence[str | os.PathLike[str]], *, guard: bool = False) -> Run:
        """Run a command in the current folder, with snapshots before, during and after."""
        from ..capture.run import run

        if isinstance(command, str):
            raise Rejected("give the command as a list of words; it is not run by a shell")
        return run(self._store, [os.fspath(word) for word in command], guarded=guard)

    @verb
    def watch(self, stop: Event, on_change: Callable[[Snapshot], None] = lambda _: None) -> None:
        """Record each settled change until `stop` is set."""
        from ..capture.follower import watch

        watch(self._store, stop, on_change)

    @verb
    def install_hooks(self, *, shared: bool = False) -> SettingsFile:
        """Have Claude Code take a snapshot before and after each tool call that can write."""
        from ..capture.hooks import install

        return install(self._store, shared=shared)

    @verb
    def uninstall_hooks(self) -> list[SettingsFile]:
        """Take the hook out of the personal and the shared settings."""
        from ..capture.hooks import uninstall

        return uninstall(self._store)
