"""Bringing a deleted store back unasked, for a `run`, `watch` or hook that had it."""

import os
import time

from ..model import operations
from ..model.steps import Change
from ..reconcile import comeback
from ..reconcile.writer import transaction
from ..store import files, shelter
from ..store.handle import Store
from ..store.layout import STORE

_SETTLE_S = 0.25
_LONGEST_WAIT_S = 10


def bring_back(store: Store, known: str | None = None) -> list[str]:
    """Warns if the store came back, and returns the files that did. `known` is its shelter.

    Nothing comes back while the journal has another name: the project has then only been moved.
    """
    found = comeback.plan(store.root)
    if found is None or known not in (None, found.shelter):
        return []
    journal = f"{found.shelter}/{shelter.JOURNAL}"
    if found.is_whole and os.stat(journal).st_nlink > 1:
        return []
    _wait_until_still(store)
    if known is None and not os.path.isdir(store.root):
        return []
    from ..reconcile.repair import repair

    done = repair(store, only_losses=True)
    store.warn(f"in {store.root}, {found.finding(store.root).detail}")
    written = (action.path for action in done.actions if action.kind == "write")
    back = [path for path in written if not path.startswith(f"{STORE}/")]
    if back:
        _record_as_steps(store, back)
    return back


def _record_as_steps(store: Store, back: list[str]) -> None:
    """With no step for the deletion, the `undo` that a user types next would hit earlier work."""
    for op, before, after in ((operations.SNAPSHOT, "", None), (operations.GUARD, None, "")):
        with transaction(store, op) as txn:
            txn.steps.others = [Change("missing", path, before, after) for path in back]


def is_gone(store: Store) -> bool:
    return not os.path.exists(store.layout.journals[0])


def _wait_until_still(store: Store) -> None:
    """Let the command that is deleting files finish, or it would delete what comes back."""
    layout, deadline = store.layout, time.monotonic() + _LONGEST_WAIT_S
    before = None
    while time.monotonic() < deadline:
        now = [files.fingerprint_of(path) for path in (layout.root, layout.store, layout.vault)]
        if now == before:
            return
        before = now
        time.sleep(_SETTLE_S)
