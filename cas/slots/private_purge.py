"""Purging versions of private files, which the project's journal does not hear of."""

from collections.abc import Callable

from msgspec.structs import replace

from ..model import operations
from ..model.records import Purged
from ..model.state import State
from ..reconcile.writer import transaction
from ..store import history
from ..store.handle import Store
from ..store.private import PrivateHistory
from .purge import Choice, Purge, plan


def purge_private(store: Store, choose: Callable[[State], Choice], *, yes: bool) -> Purge:
    """The bytes are erased as the transaction ends, or else by the next writer."""
    if not yes:
        return _plan(history.read_state(store), PrivateHistory(store.root), choose)[0]
    with transaction(store, operations.PURGE) as txn:
        listed, event = _plan(txn.state, txn.private.past, choose)
        if listed.items:
            txn.private.emit(event)
    return replace(listed, done=True)


def _plan(
    public: State, past: PrivateHistory, choose: Callable[[State], Choice]
) -> tuple[Purge, Purged]:
    choice, vault = choose(past.state), past.vault()
    choice.lost = {digest for digest in choice.lost if not vault.is_sound(digest)}
    past.state.summary.config = public.summary.config  # The plan asks it for the remotes.
    listed, event = plan(past.state, choice)
    items = [replace(item, blake3="") for item in listed.items]
    freed = sum(map(vault.bytes_on_disk, event.freed))
    return replace(listed, items=items, remotes=[], freed_disk_bytes=freed), event
