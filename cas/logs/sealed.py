"""Reading a log as it was sealed, so that a cut or an edit does not change what reports add up."""

import os
from collections.abc import Callable
from tempfile import TemporaryDirectory

from ..model.errors import Damaged
from ..model.state import State
from ..reconcile.log_repair import diagnose, found_lines
from ..reconcile.seals import ended, is_intact, sealed_lines, seals_in_force
from ..store import disk, files, history
from ..store.vault import Vault


def mended_copy(
    root: str, state: State, log: str, warn: Callable[[str], None]
) -> TemporaryDirectory[str] | None:
    """A private folder that holds the log as `repair` would leave it, if the log is damaged."""
    location, seal = f"{root}/{log}", state.summary.logs.get(log)
    if seal is None or is_intact(location, files.status_of(location), seal):
        return None
    seals = seals_in_force(history.events_of(history.read_commits(root))).get(log, [])
    content, folder = Vault.of(root).sound_chunks, TemporaryDirectory()
    disk.make_folders(os.path.dirname(path := f"{folder.name}/{log}"))
    try:
        found = diagnose(sealed_lines(seals, content), found_lines(location))
        with open(path, "wb") as copy:
            copy.writelines(sealed_lines(seals, content))
            lines = enumerate(found_lines(location), 1)
            copy.writelines(ended(line) for at, line in lines if found and at in found.new)
    except Damaged:
        folder.cleanup()
        warn(f"{log} was changed and its sealed lines are lost, so sums may be wrong")
        return None
    warn(f"{log} was changed, so its sealed lines are read; `ralph-cas repair` puts them back")
    return folder
