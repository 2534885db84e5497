from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .base import Verbs, verb

if TYPE_CHECKING:
    from ..remote.manage import Remote
    from ..remote.pull import Pulled
    from ..remote.push import Pushed
    from ..store.handle import Progress

Location = str | os.PathLike[str]


class RemoteVerbs(Verbs):
    @verb
    def remote_add(self, name: str, url: Location, *, auto: bool = False) -> Remote:
        """Name a folder or `s3://bucket/prefix`. With `auto`, `run` and `watch` push to it."""
        from ..remote.manage import add

        return add(self._store, name, os.fspath(url), auto=auto)

    @verb
    def remotes(self) -> list[Remote]:
        """Each remote, with what it is not known to have. Uses no network."""
        from ..remote.manage import listing

        return listing(self._store)

    @verb
    def remote_rm(self, name: str) -> Remote:
        """Forget a remote. What it holds is left alone."""
        from ..remote.manage import remove

        return remove(self._store, name)

    @verb
    def remote_trust(self) -> None:
        """Let the remotes and `push_secrets` of a pulled config apply here."""
        from ..remote.manage import trust

        trust(self._store)

    @verb
    def push(
        self,
        remote: Location | None = None,
        *,
        check: bool = False,
        progress: Progress | None = None,
    ) -> Pushed:
        """Send what a remote lacks. With `check`, read its bytes and replace damaged ones."""
        from ..remote.push import push

        return push(self._store, _text(remote), check=check, progress=progress)

    @verb
    def pull(
        self,
        remote: Location | None = None,
        *,
        join: bool = False,
        partial: bool = False,
        progress: Progress | None = None,
    ) -> Pulled:
        """Take a remote's new history. With `join`, local work that diverged goes on top.

        Text that both sides edited is merged. Look at the result's `conflicts` for what was not.
        """
        from ..remote.pull import pull

        return pull(self._store, _text(remote), join=join, partial=partial, progress=progress)

    @verb
    def clone(
        self, remote: Location, *, partial: bool = False, progress: Progress | None = None
    ) -> Pulled:
        """Fill this project's folder, which must be new or empty, from a remote."""
        from ..remote.pull import clone

        return clone(self._store, os.fspath(remote), partial=partial, progress=progress)


def _text(remote: Location | None) -> str | None:
    return None if remote is None else os.fspath(remote)
