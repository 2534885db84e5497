from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .base import Verbs, texts, verb

if TYPE_CHECKING:
    from datetime import datetime

    from ..capture.adopt import Adoption
    from ..capture.restore import Restored
    from ..capture.snapshot import Snapshot
    from ..model.settings import Owner
    from ..store.handle import Progress

    Path = str | os.PathLike[str]


class CaptureVerbs(Verbs):
    @verb
    def adopt(self, *, dry_run: bool = False, progress: Progress | None = None) -> Adoption:
        """Recognise the project, write its patterns into the config and take a snapshot."""
        from ..capture.adopt import adopt

        return adopt(self._store, dry_run=dry_run, progress=progress)

    @verb
    def snapshot(self, *, progress: Progress | None = None) -> Snapshot:
        """Record what other programs changed."""
        from ..capture.snapshot import snapshot

        return snapshot(self._store, progress=progress)

    @verb
    def track(
        self,
        patterns: Path | Sequence[Path],
        *,
        required: bool = False,
        owner: Owner | None = None,
        log: bool = False,
        ignore: bool = False,
        progress: Progress | None = None,
    ) -> Snapshot:
        """Keep, seal or ignore the files that match, starting now."""
        from ..capture.track import track

        return track(
            self._store,
            texts(patterns),
            required=required,
            owner=owner,
            log=log,
            ignore=ignore,
            progress=progress,
        )

    @verb
    def restore(
        self, paths: Path | Sequence[Path], *, at: str | int | datetime | None = None
    ) -> list[Restored]:
        """Bring back files and folders as last recorded, or at a version, tag or time."""
        from ..capture.restore import restore
        from ..slots.numbers import check_restore

        check_restore(self._store, named := texts(paths), at)
        return restore(self._store, named, at)
