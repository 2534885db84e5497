"""What a snapshot leaves in the cache, so that the next one reads and looks at less."""

import os
from collections.abc import Container
from contextlib import suppress

from ..model.refs import slot_of_path
from ..model.side_files import SIDES
from ..model.state import State
from ..reconcile.transaction import Transaction
from ..store import disk, files, history
from ..store.files import fingerprint
from ..store.handle import Store
from ..store.survey import Seen
from . import known_files, settled, stamps
from .scan import Scan, databases_among
from .stamps import stamp


def remember_digests(
    txn: Transaction,
    scanned: Scan,
    seen: dict[str, Seen],
    unsettled: Container[str],
    known: dict[files.Fingerprint, str],
    read_at: int,
) -> None:
    stable = [
        each
        for each in seen.values()
        if each.content is None
        if _is_stored(txn.state, each) and known_files.has_stable_times(each.status, read_at)
    ]
    at_rest: dict[files.Fingerprint, str] = {}
    recent, linked = {}, []
    if passed := scanned.passed:
        recent = {
            key: digest
            for key, digest in known.items()
            if stamps.stamp_of_fingerprint(key) not in passed.outdated
        }
    for each in stable:
        status = each.status
        # Linking a file into objects/ moves its ctime.
        if each.digest in txn.new_objects and (now := files.status_of(txn.store.path(each.path))):
            status = now if files.same_content(status, now) else status
            linked.append(status)
        (recent if passed or each.path in unsettled else at_rest)[fingerprint(status)] = each.digest
    known_files.wait_out_tick(linked)
    if not passed:
        known_files.save(txn.store.root, known_files.SETTLED, at_rest)
    if not passed or recent != known:
        known_files.save(txn.store.root, known_files.RECENT, recent)


def _is_stored(state: State, seen: Seen) -> bool:
    """The file's own record is asked first, since the table of objects grows with history."""
    tracked = state.files.get(seen.path)
    is_current = tracked and not tracked.deleted and tracked.current.blake3 == seen.digest
    return is_current or seen.digest in state.objects


def unsettled_paths(state: State, scanned: Scan, seen: dict[str, Seen]) -> set[str]:
    """The paths for which the next snapshot may have work or news, even if their stamps hold."""
    databases = databases_among(scanned.tracked)
    recorded = (
        path
        for path in scanned.tracked
        if (each := seen.get(path)) and each.digest and each.content is None
        if not (path in databases or path.endswith(SIDES))
    )
    takes = (
        path
        for slot in scanned.part_of(state).slots.values()
        for path, take in slot.names()
        if (each := seen.get(path)) and each.digest == take.blake3
    )
    deleted = (
        path
        for path, status in scanned.absent.items()
        if status is None and (tracked := state.files.get(path)) and tracked.deleted
        if not (path in state.summary.logs or slot_of_path(state, path))
        if not scanned.is_required(path)
    )
    return scanned.looked_at.difference(recorded, takes, deleted).union(scanned.private)


def journal_stamps(store: Store, past: history.History) -> dict[str, int]:
    """Empty where the history did not come from the cache."""
    journals = map(store.layout.relative, store.layout.journals)
    return dict(zip(journals, map(stamps.stamp_of_fingerprint, past.seen.journals), strict=False))


def leave_stamps(
    txn: Transaction,
    scanned: Scan,
    watched: dict[str, os.stat_result | None],
    unfinished: list[str],
    unsettled: set[str] | None,
    began: int,
) -> dict[str, int] | None:
    """Returns those of the finished paths, or None if one is too fresh to be known by stat."""
    root, passed = txn.store.root, scanned.passed
    fresh = {
        path
        for path, status in watched.items()
        if status and not known_files.has_stable_times(status, began)
    }
    # The journals are stamped as we left them, since a later writer may have left work unfinished.
    journals = journal_stamps(txn.store, txn.history)
    left = passed.stamps if passed else {}
    left.update({path: stamp(status) for path, status in watched.items()}, **journals)
    left.update(dict.fromkeys([*fresh, *unfinished], stamps.UNSURE))
    notes = settled.notes(journals, unsettled, scanned.folders, passed)
    with suppress(OSError):
        # No rename, for which ext4 would flush the file. A torn one fails its checksum.
        disk.remove_if_there(stamps.path_in(root))
        disk.write_new(stamps.path_in(root), [stamps.encode(root, left, notes)])
    for path in unfinished:
        left.pop(path, None)
    return None if fresh.difference(unfinished) else left
