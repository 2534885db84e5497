from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .base import Verbs, verb

if TYPE_CHECKING:
    from ..reconcile.findings import Verdict
    from ..reconcile.repair import Repair
    from ..store.handle import Progress


class CheckVerbs(Verbs):
    @verb
    def verify(
        self,
        *,
        quick: bool = False,
        strict: bool = False,
        against: str | None = None,
        manifest_only: bool = False,
        progress: Progress | None = None,
    ) -> Verdict:
        """Hold every copy, name and log against the journal. Changes nothing."""
        from ..report.verdict import verdict

        return verdict(
            self._store,
            quick=quick,
            strict=strict,
            against=against,
            manifest_only=manifest_only,
            progress=progress,
        )

    @verb
    def repair(self, *, dry_run: bool = False, progress: Progress | None = None) -> Repair:
        """Mend what verify finds from any good copy, keeping whatever is replaced."""
        from ..reconcile.repair import repair

        return repair(self._store, dry_run=dry_run, progress=progress)

    @verb
    def accept(self, log: str | os.PathLike[str], reason: str) -> None:
        """Take a deliberately rewritten log as its new start. The old lines are kept."""
        from ..reconcile.repair import accept
        from ..slots.lookup import working_path

        accept(self._store, working_path(self._store, os.fspath(log)), reason)
