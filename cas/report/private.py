"""The content that no report may hold, whatever name or hash it is asked for by."""

import os

from ..model.state import State
from ..remote.withholding import is_secret
from ..store import files


def private_digests(root: str, state: State) -> set[str]:
    """All that .ralphrc holds or ever held, also where a slot was given the same bytes."""
    digests = {each.blake3 for each in state.rescued.values() if is_secret(each.path)}
    for series in (*state.files.values(), *state.slots.values()):
        if is_secret(series.name):
            digests.update(version.blake3 for version in series.versions if version.size)
    if os.path.isfile(working := f"{root}/.ralphrc") and os.access(working, os.R_OK):
        size = os.stat(working).st_size
        digests.update([files.hash_file(working, size)] if size else [])
    return digests
