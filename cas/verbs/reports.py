from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeVar

from .base import Verbs, verb

if TYPE_CHECKING:
    from datetime import datetime

    from ..report.audit import Audit
    from ..report.diff import Diff
    from ..report.show import Shown
    from ..store.handle import Progress, Store

    Path = str | os.PathLike[str]

T = TypeVar("T")


class ReportVerbs(Verbs):
    @verb
    def show(self, ref: Path) -> Shown:
        """A slot's or tracked file's versions, or which version some bytes are, with lineage."""
        from ..report.show import show

        return _masked(self._store, show(self._store, os.fspath(ref)))

    @verb
    def diff(self, old: Path, new: Path) -> Diff:
        """How two versions or files differ, in their lines and in how they were asked for."""
        from msgspec.structs import replace

        from ..report.diff import diff

        found = diff(self._store, os.fspath(old), os.fspath(new))
        # A file's own lines are never masked, or the patch would not apply.
        return replace(found, changes=_masked(self._store, found.changes))

    @verb
    def audit(
        self,
        *,
        since: str | datetime | None = None,
        html: Path | None = None,
        progress: Progress | None = None,
    ) -> Audit:
        """Verify every byte and report what happened. `html` is where to write it as a page."""
        from ..model.times import parse_moment
        from ..report.audit import audit
        from ..report.page.render import check_destination, write_page

        start = None if since is None else parse_moment(since)
        if html is not None:
            check_destination(self._store, os.fspath(html))  # Before the long part.
        found = _masked(self._store, audit(self._store, start, progress))
        if html is not None:
            write_page(self._store, found, os.fspath(html))
        return found


def _masked(store: Store, report: T) -> T:
    """Every form of a report is drawn from its result, so masking that covers them all."""
    from ..logs.masking import known_secrets, masked

    return masked(report, known_secrets(store.root), wary=True)
