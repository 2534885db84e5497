"""Closing other tools' claims, so that their keys stay with the take they were written for."""

from contextlib import suppress

from ..model.names import split_name
from ..model.records import Added, ForeignKeys, Promoted, Version
from ..model.state import Slot
from ..store import files
from ..store.manifest import foreign_part
from ..tools.formats import take_keys
from .found import unknown_archives, was_regenerated
from .transaction import Transaction


def close_claims(txn: Transaction) -> None:
    """Just before the commit, while the names still hold what the other tool wrote."""
    state = txn.state
    names: dict[str, None] = {}
    chosen: set[str] = set()  # The user has said which take is current.
    for event in txn.events if state.summary.absolute_paths else ():
        if isinstance(event, ForeignKeys):
            names |= dict.fromkeys(event.slots)
        elif isinstance(event, Added | Promoted):
            names[event.slot] = None
            is_put = isinstance(event, Added) and event.take.origin == "put"
            if is_put or (isinstance(event, Promoted) and txn.op.chooses_take):
                chosen.add(event.slot)
    closed = {}
    for name in names:
        if (text := take_keys.open_claim(state.foreign.get(name))) and name in state.slots:
            entry, slot = foreign_part(state.foreign[name]), state.slots[name]
            if take := _described(txn, slot):
                closed[name] = take_keys.given_to(entry, take.version)
            elif name in chosen:
                closed[name] = take_keys.superseded(entry, text)
    if closed:
        txn.emit(ForeignKeys(state.summary.foreign_top, closed))


def _described(txn: Transaction, slot: Slot) -> Version | None:
    """The version that holds the claimed file's bytes."""
    path = take_keys.claimed_path(txn.store.root, txn.state, slot)
    if path is None:
        return None
    stem, _, ext = split_name(path)
    status = files.status_of(txn.store.path(path)) if stem == slot.stem else None
    takes = [t for t in slot.versions if status and (t.ext, t.size) == (ext, status.st_size)]
    with suppress(files.Changing, PermissionError, FileNotFoundError):
        seen = txn.survey.look(path) if takes else None
        takes = [take for take in takes if seen and take.blake3 == seen.digest]
        # A take that repeats the old bytes may still wait to be recorded.
        if takes and not was_regenerated(
            txn.survey, slot, unknown_archives(txn.survey, stem, ext, slot)
        ):
            return max(takes, key=lambda take: (take.origin != "demoted", take.version))
    return None
