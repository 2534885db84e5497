"""Taking slots out of the project. Their versions stay in the store."""

from collections.abc import Sequence

from msgspec import Struct

from ..model import operations, records
from ..model.errors import NotFound, Rejected
from ..model.state import Slot, State
from ..reconcile.converge import converge
from ..reconcile.outside_takes import catch_up
from ..reconcile.removal import removal_work
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store.handle import Store
from .lookup import find, working_path


class Removed(Struct, frozen=True):
    slot: str
    files: list[str]  # The names that it had, whether or not they were still on the disk.


def remove(store: Store, refs: Sequence[str]) -> list[Removed]:
    """All of the slots in one commit."""
    with transaction(store, operations.REMOVE) as txn:
        slots = {slot.name: slot for ref in refs for slot in _meant(store, txn.state, ref)}
        return [remove_slot(txn, slot) for _, slot in sorted(slots.items())]


def remove_slot(txn: Transaction, slot: Slot) -> Removed:
    """Whatever is at its names is stored before they go."""
    catch_up(txn, slot.name, slot.stem, slot.current.ext)
    names = [path for path, _ in slot.names()]
    if not slot.removed:
        txn.emit(records.Removed(slot.name))
    work = removal_work(txn.state, slot)
    work.cleared += names
    converge(txn, work)
    return Removed(slot.name, names)


def _meant(store: Store, state: State, ref: str) -> list[Slot]:
    """One slot, or those in a folder, which is given as a path or as the start of their names."""
    try:
        target = find(store, state, ref)
    except NotFound:
        path, start = f"{working_path(store, ref)}/", f"{ref.rstrip('/')}/"
        present = (slot for slot in state.slots.values() if not slot.removed)
        if found := [s for s in present if s.stem.startswith(path) or s.name.startswith(start)]:
            return found
        raise
    if not isinstance(target.series, Slot):
        raise Rejected(f"{ref} is not a slot; a tracked file is deleted like any other file")
    if target.exact:
        raise Rejected(
            f"{ref} is one version; `ralph-cas purge` deletes that, "
            f"and `ralph-cas rm {target.series.name}` removes the whole slot"
        )
    return [target.series]
