"""Finishing what a commit called for, after a crash or when another program got in the way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..model.chain import decode_records
from ..model.errors import Damaged, Rejected
from ..model.records import (
    Accepted,
    Added,
    Archived,
    Commit,
    Configured,
    Event,
    FileChanged,
    Mended,
    Promoted,
    Purged,
    Sealed,
)
from ..model.state import Slot, State, Tracked
from ..store import disk, files, history, pending
from ..store.layout import CONFIG, JOURNALS, OBJECTS, VAULT_OBJECTS
from . import config_file, incoming, log_repair
from .erasing import erase
from .found import catch_up
from .sealing import finish_append
from .seals import events_of
from .settle import drop_old_names, settle
from .tracked import put_back
from .transaction import Transaction

# The other commands only record what is at a slot's current name.
_SWAPPING_OPS = ("put", "promote", "restore", "guard", "repair", "rebuild")


def sync_leftovers(root: str, state: State) -> None:
    """A killed writer's changes look done, so nothing else would sync them."""
    names = (*(slot.stem for slot in state.slots.values()), *state.files)
    places = {OBJECTS, VAULT_OBJECTS, *state.summary.logs, *map(os.path.dirname, names)}
    for folder in (OBJECTS, VAULT_OBJECTS):
        with suppress(FileNotFoundError, NotADirectoryError):
            places.update(f"{folder}/{name}" for name in os.listdir(f"{root}/{folder}"))
    paths = {path for place in places for path in log_repair.with_folders(root, place)}
    disk.sync_many(
        [p for p in paths if os.path.isdir(p) or os.path.isfile(p) if os.access(p, os.R_OK)]
    )


def unfinished_commits(root: str) -> list[Commit]:
    offsets = pending.offsets(root)
    tail = files.read_bytes(f"{root}/{JOURNALS[0]}", offsets[0]) if offsets else None
    records = decode_records(tail) if tail and tail.startswith(b'{"hash"') else ()
    return [commit for _, commit in records]


def recover(txn: Transaction, commits: list[Commit]) -> None:
    """Plan for everything that these commits touched. Any part may be done already."""
    if incoming.finish(txn):
        return
    slots: dict[str, bool] = {}  # Whether the current name was to be swapped.
    logs: dict[str, Event] = {}
    brought: dict[str, None] = {}
    events = [(commit.op, event) for commit in commits for event in commit.events]
    for op, event in events:
        if isinstance(event, Added | Archived | Promoted):
            slots[event.slot] = slots.get(event.slot) or op in _SWAPPING_OPS
        elif isinstance(event, Sealed | Mended | Accepted):
            logs[event.path] = event
        elif isinstance(event, FileChanged) and event.take.origin != "found":
            brought[event.path] = None
        elif isinstance(event, Purged):
            with _or_warn(txn):
                erase(txn, event)
    for name, swapping in slots.items():
        with _or_warn(txn):
            _finish_slot(txn, txn.state.slots[name], swapping)
    for path in brought:
        with _or_warn(txn):
            _finish_file(txn, txn.state.files[path])
    if any(isinstance(event, Configured) for _, event in events):
        _finish_config(txn)
    for path, last in logs.items():
        with _or_warn(txn):
            if isinstance(last, Mended):
                log_repair.mend(txn, path)
            elif isinstance(last, Sealed) and last.ours:
                txn.plan.check_name(path)
                finish_append(txn, last)


def _finish_slot(txn: Transaction, slot: Slot, swapping: bool) -> None:
    if not swapping:
        # Another tool may have just made room there, and would write through our link.
        txn.plan.leave(slot.path)
        settle(txn, slot)
        return
    held = txn.survey.look(slot.path)
    # Bytes that are no version's were written since, by a tool whose work must not be undone.
    if held and all(take.blake3 != held.digest for take in slot.versions):
        catch_up(txn, slot.name, slot.stem, slot.current.ext)
    settle(txn, slot)
    drop_old_names(txn, slot)


def _finish_file(txn: Transaction, tracked: Tracked) -> None:
    """Only over what it was to replace: anything else is newer work, for a snapshot to record."""
    held = txn.survey.look(tracked.name)
    is_old = held is None or any(take.blake3 == held.digest for take in tracked.versions[-2:-1])
    if is_old and not tracked.deleted and tracked.name not in txn.plan.targets:
        put_back(txn, tracked.name, tracked.current)


def _finish_config(txn: Transaction) -> None:
    """Left as it was, the file would pass for an edit that takes the change back."""
    events = events_of(history.read_commits(txn.store.root))
    texts = [event.text.encode() for event in events if isinstance(event, Configured)]
    if files.read_bytes(txn.store.path(CONFIG)) in texts[-2:-1] and CONFIG not in txn.plan.targets:
        config_file.put_back(txn)


@contextmanager
def _or_warn(txn: Transaction) -> Iterator[None]:
    """What cannot be finished is left for verify to report, rather than block every writer."""
    try:
        yield
    except (Rejected, Damaged) as error:
        txn.store.warn(f"an earlier command cannot be finished: {error}")
