"""Keeping secrets out of reports, whatever name or hash they are asked for by."""

import os
from typing import TypeVar

from ..logs.masking import known_secrets, masked
from ..model.state import State
from ..remote.withholding import is_secret
from ..store import files
from ..tools import settings_files

_Report = TypeVar("_Report")


def without_secrets(root: str, report: _Report) -> _Report:
    """Mask a result. Its JSON, text and page are all drawn from it, so this covers them all."""
    return masked(report, known_secrets(root), wary=True)


def hidden_digests(root: str, state: State) -> set[str]:
    """The digests of all that a secret file ever held, even if a slot has the same bytes."""
    digests = {each.blake3 for each in state.rescued.values() if is_secret(each.path)}
    for series in (*state.files.values(), *state.slots.values()):
        if is_secret(series.name):
            digests.update(version.blake3 for version in series.versions if version.size)
    for working in (f"{root}/{name}" for name in settings_files()):
        if os.path.isfile(working) and os.access(working, os.R_OK):
            size = os.stat(working).st_size
            digests.update([files.hash_file(working, size)] if size else [])
    return digests
