"""Taking slots out of the project. Their versions stay in the store."""

from collections.abc import Sequence

from msgspec import Struct

from ..model import operations, records
from ..model.state import Slot
from ..reconcile.converge import converge, removal_work
from ..reconcile.outside_takes import catch_up
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store.handle import Store
from .lookup import slots_meant


class Removed(Struct, frozen=True):
    slot: str
    files: list[str]  # The names that it had, whether or not they were still on the disk.


def remove(store: Store, refs: Sequence[str]) -> list[Removed]:
    """All of the slots in one commit."""
    with transaction(store, operations.REMOVE) as txn:
        meant = (slots_meant(store, txn.state, ref, "rm")[0] for ref in refs)
        slots = {slot.name: slot for each in meant for slot in each}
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
