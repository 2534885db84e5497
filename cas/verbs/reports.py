from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .base import Verbs, verb

if TYPE_CHECKING:
    from datetime import datetime

    from ..report.audit import Audit
    from ..report.diff import Diff
    from ..report.show import Shown
    from ..store.handle import Progress

    Path = str | os.PathLike[str]


class ReportVerbs(Verbs):
    @verb
    def show(self, ref: Path) -> Shown:
        """A slot's or tracked file's versions, or which version some bytes are, with lineage."""
        from ..report.show import show

        return show(self._store, os.fspath(ref))

    @verb
    def diff(self, old: Path, new: Path) -> Diff:
        """How two versions or files differ, in their lines and in how they were asked for."""
        from ..report.diff import diff

        return diff(self._store, os.fspath(old), os.fspath(new))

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
        found = audit(self._store, start, progress)
        if html is not None:
            write_page(self._store, found, os.fspath(html))
        return found
