"""Following a chmod: when fewer people may read a file, its stored copies are restricted too."""

from collections.abc import Iterable

from ..model.modes import READERS_AND_WRITERS, is_wider, narrowed
from ..model.records import Narrowed, Version
from ..model.state import Series, Slot, Tracked
from ..reconcile.transaction import Transaction
from ..store import disk, files
from ..store.layout import object_path
from ..store.survey import Seen


def follow_modes(
    txn: Transaction, seen: dict[str, Seen], slots: Iterable[Slot], logs: Iterable[str]
) -> None:
    """Copies are restricted before the commit, so after a crash the next snapshot tries again."""
    state, prefix = txn.state, txn.store.root + "/"
    mode_for = txn.survey.privacy.mode_for
    limits: dict[str, int] = {}
    for path, each in seen.items():
        tracked = state.files.get(path)
        if tracked and each.digest and (kind := each.kind) != "folder" and not tracked.deleted:
            limit = mode_for(prefix + path, each.status)
            denied = READERS_AND_WRITERS & ~limit
            takes = tracked.versions if tracked.modes & denied else ()
            if wide := [take for take in takes if take.mode & denied and take.kind == kind]:
                _narrow(txn, tracked, wide, limits.setdefault(path, limit))
    for slot in slots:
        for path, take in slot.names():
            if (held := seen.get(path)) and held.digest == take.blake3:
                limit = mode_for(prefix + path, held.status)
                # Read afresh, as a name that is linked with this one may have narrowed it.
                if is_wider(take.mode, limit) and is_wider(_mode_now(slot, take), limit):
                    # A version with no name of its own was last seen at the current one.
                    nameless = (t for t in slot.versions if path != take.file and not t.file)
                    _narrow(txn, slot, [take, *nameless], limits.setdefault(path, limit))
    limits |= _follow_logs(txn, logs)
    for rescue in state.rescued.values() if limits else ():
        if rescue.path in limits:
            _close_stored(txn, rescue.blake3, limits[rescue.path])


def _mode_now(slot: Slot, take: Version) -> int:
    return slot.versions[slot.position(take.version)].mode


def _narrow(txn: Transaction, series: Series, takes: list[Version], limit: int) -> None:
    digests = sorted({take.blake3 for take in takes})
    for digest in digests:
        _close_stored(txn, digest, limit)
        blob = txn.state.objects.get(digest)
        if isinstance(series, Slot) and blob and blob.slot == series.name:
            _close_object(txn, digest, limit)
    is_tracked = isinstance(series, Tracked)
    folders = txn.folder_modes(series.name) if is_tracked else None
    txn.emit(Narrowed(series.name, digests, limit, is_tracked, folders or ()))


def _close_object(txn: Transaction, digest: str, limit: int) -> None:
    path = object_path(digest)
    status = files.status_of(txn.store.path(path))
    if not (status and is_wider(status.st_mode, limit)) or txn.is_planned(path):
        return
    if status.st_nlink == 1:
        _close(txn, txn.store.path(path), limit)
    elif txn.secure(digest, [path]):  # Its mode is a working name's too, and must stay.
        copy = txn.vault.copy_out(digest, narrowed(status.st_mode, limit))
        txn.place_object(path, txn.survey.look(path), copy, digest)


def _follow_logs(txn: Transaction, logs: Iterable[str]) -> dict[str, int]:
    """Restrict the journals and long seals, which hold log lines, to the strictest log's mode.

    Returns the mode of each log that is not open to all.
    """
    limits: dict[str, int] = {}
    least = 0o777
    for path in txn.state.summary.logs.keys() & logs:
        if status := files.status_of(location := txn.store.path(path)):
            limit = txn.survey.privacy.mode_for(location, status)
            if is_wider(0o777, limit):
                limits[path], least = limit, least & limit
    if limits:
        for journal in txn.store.layout.journals:
            _close(txn, journal, least)
        for log in txn.state.summary.logs.values():
            for _, digest in log.long_seals:
                _close_stored(txn, digest, least)
    return limits


def _close_stored(txn: Transaction, digest: str, limit: int) -> None:
    try:
        txn.plan.unsynced += txn.vault.narrow(digest, limit)
    except PermissionError:
        txn.store.warn(f"{txn.vault.name_of(digest)} belongs to another user, so it stays readable")


def _close(txn: Transaction, location: str, limit: int) -> None:
    status = files.status_of(location)
    if status and files.is_file(status) and is_wider(status.st_mode, limit):
        try:
            disk.set_mode(location, narrowed(status.st_mode, limit))
        except PermissionError:
            path = txn.store.layout.relative(location)
            txn.store.warn(f"{path} belongs to another user, so it stays readable")
        else:
            txn.plan.unsynced.append(location)
