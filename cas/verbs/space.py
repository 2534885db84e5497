from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..model.errors import Rejected
from .base import Verbs, texts, verb

if TYPE_CHECKING:
    from datetime import datetime

    from ..report.disk_use import DiskUse
    from ..slots.purge import Purge


class SpaceVerbs(Verbs):
    @verb
    def du(self) -> DiskUse:
        """Bytes on disk by slot and class, and what purging the rejected takes would free."""
        from ..report.disk_use import disk_use

        return disk_use(self._store)

    @verb
    def purge(
        self,
        refs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        *,
        rejected: bool = False,
        older_than: str | datetime | None = None,
        yes: bool = False,
    ) -> Purge:
        """Delete versions or rescued bytes for good. Without `yes`, only list what would go."""
        from ..model.times import format_time, parse_moment
        from ..report.rejected import rejected as choose_rejected
        from ..slots.purge import by_refs, purge

        if bool(refs) == rejected or (older_than is not None and not rejected):
            raise Rejected("name what to purge, or choose --rejected, with --older-than if wanted")
        if not rejected:
            named = texts(refs)
            return purge(self._store, partial(by_refs, self._store, named), yes=yes)
        before = None if older_than is None else format_time(parse_moment(older_than))
        return purge(self._store, partial(choose_rejected, self._store, before), yes=yes)
