"""Whether the journal can be trusted to be the whole history."""

import os

from ..model.errors import Damaged
from ..store import files, journal, shelter
from ..store.history import History
from ..store.layout import MANIFEST, Layout
from ..store.vault import Vault
from .findings import REPAIR
from .manifest_file import ManifestFile

WAY_OUT = "Run `ralph-cas pull` if there is a remote, else `ralph-cas repair`"


class Untrusted(Damaged):
    """The journal may not be the whole history, so a write could use a version number twice."""


def doubt(root: str, history: History, manifest: ManifestFile) -> str | None:
    """The reason to doubt that the journal is the whole history, or None if there is none."""
    summary = history.state.summary
    if history.scan and not history.scan.whole:
        return "neither journal is whole"
    if history.scan and (place := shelter.find(root)) and shelter.is_ahead(place, root):
        return "the store was set back or emptied, and its shelter has the longer history"
    if manifest.status and files.fingerprint(manifest.status) == history.seen.manifest:
        return None
    if (head := manifest.head) and not (summary.mark and summary.mark.head == head):
        if summary.started is None:
            return shelter.advice(root) or f"{MANIFEST} names a store that is not here"
        # Anywhere in the text: a join names the heads of the history that it replaced.
        if head.encode() not in (history.scan or journal.scan(root)).data:
            return (
                f"the journal lacks the head in {MANIFEST}: that file comes from another copy "
                "of the project (by git, say), or the store was set back"
            )
    if summary.started is None and not Vault.of(root).is_empty():
        if os.path.isdir(Layout(root).fetched):
            return "a clone was stopped just before its end; the same command finishes it"
        return "both journals are gone"
    return None


def refusal(cause: str) -> Untrusted:
    if REPAIR in cause:  # It has advice of its own.
        return Untrusted(cause)
    return Untrusted(f"{cause}. {WAY_OUT}; in a git clone, `ralph-cas adopt` starts a store")
