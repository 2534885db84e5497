"""Finishing what a commit called for, after a crash or when another program got in the way."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..model.chain import decode_records
from ..model.errors import Damaged, Rejected
from ..model.records import (
    Accepted,
    Added,
    Archived,
    Event,
    Mended,
    Promoted,
    Purged,
    Sealed,
)
from ..model.state import Slot
from ..store import files, pending
from ..store.layout import JOURNALS
from . import log_repair
from .erasing import erase
from .found import catch_up
from .sealing import finish_append
from .seals import events_of
from .settle import drop_old_names, settle
from .transaction import Transaction


def unfinished_events(root: str) -> list[Event]:
    offsets = pending.offsets(root)
    tail = files.read_bytes(f"{root}/{JOURNALS[0]}", offsets[0]) if offsets else None
    return list(events_of(decode_records(tail))) if tail and tail.startswith(b'{"hash"') else []


def recover(txn: Transaction, events: list[Event]) -> None:
    """Plan for everything that these events touched. Any part may be done already."""
    slots: dict[str, None] = {}
    logs: dict[str, Event] = {}
    for event in events:
        if isinstance(event, Added | Archived | Promoted):
            slots[event.slot] = None
        elif isinstance(event, Sealed | Mended | Accepted):
            logs[event.path] = event
        elif isinstance(event, Purged):
            with _or_warn(txn):
                erase(txn, event)
    for name in slots:
        with _or_warn(txn):
            _finish_slot(txn, txn.state.slots[name])
    for path, last in logs.items():
        with _or_warn(txn):
            if isinstance(last, Mended):
                log_repair.mend(txn, path)
                if files.status_of(txn.store.path(path)):
                    log_repair.sync_log(txn.store, path)
            elif isinstance(last, Sealed) and last.ours:
                txn.plan.check_name(path)
                finish_append(txn, last)


def _finish_slot(txn: Transaction, slot: Slot) -> None:
    held = txn.survey.look(slot.path)
    # Bytes that are no version's were written since, by a tool whose work must not be undone.
    if held and all(take.blake3 != held.digest for take in slot.versions):
        catch_up(txn, slot.name, slot.stem, slot.current.ext)
    settle(txn, slot)
    drop_old_names(txn, slot)


@contextmanager
def _or_warn(txn: Transaction) -> Iterator[None]:
    """What cannot be finished is left for verify to report, rather than block every writer."""
    try:
        yield
    except (Rejected, Damaged) as error:
        txn.store.warn(f"an earlier command cannot be finished: {error}")
