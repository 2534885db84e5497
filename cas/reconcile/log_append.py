"""Sealing the lines that others added to a log, and appending our own."""

import errno
import io
import os

from ..model.errors import Rejected
from ..model.records import Mended, Sealed
from ..model.state import Log
from ..store import disk, files, journal
from ..store.plan import Action
from .log_repair import accept, record_breach, seal_found, sync_log
from .seals import is_intact, seal, seal_from, sealed_lines, whole_lines
from .transaction import Transaction


def seal_log(txn: Transaction, path: str, *, appending: bool = False) -> bool:
    """Seal the lines that others appended. If the log is damaged, record that and return False."""
    location = txn.store.path(path)
    status = files.status_of(location)
    log = txn.state.summary.logs.get(path) or Log()
    seen = txn.history.seen.logs
    unchanged = status and seen.get(path) == (files.fingerprint(status), log.chain)
    is_damaged = log.breach is not None if unchanged else not is_intact(location, status, log)
    if is_damaged:
        if status and not unchanged and txn.checkout.has_switched_log(path, log):
            accept(txn, path, "git switched to another branch, which has this copy")
            _remember(txn, path, status)
            return True
        if appending or not unchanged:
            record_breach(txn, path, finished=appending)
        _remember(txn, path, status)
        return False
    if log.breach:
        txn.emit(Mended(path))  # Someone put it back.
    if status:
        seal_found(txn, path, log.length, status.st_size)
    _remember(txn, path, status)
    return True


def append(txn: Transaction, path: str, data: bytes) -> None:
    """Seal whole lines now, and append them after the commit. Call it once per log and commit."""
    location = check_appendable(txn.store.path(path), path)
    txn.way.check_name(path)
    if seal_log(txn, path, appending=True):
        length = (txn.state.summary.logs.get(path) or Log()).length
        # A torn last line is ended. Whole lines here arrived just now, and are sealed with ours.
        before = files.read_bytes(location, length) or b""
        ending = b"\n" if before and not before.endswith(b"\n") else b""
        event = seal(txn, path, io.BytesIO(before + ending + data), ours=len(data))
    else:
        breach = txn.state.summary.logs[path].breach
        where = f" at line {breach.line}" if breach else ""
        txn.store.warn(f"{path} was changed{where}; the entry is kept. Run `ralph-cas repair`")
        event = seal(txn, path, io.BytesIO(data), ours=len(data), at=files.size_of(location))
    assert event
    txn.afterwards.append(lambda: _land(txn, event, checked=True)[0])


def check_appendable(location: str, path: str) -> str:
    status = files.status_of(location)
    if status and not files.is_file(status):
        raise Rejected(f"{path} is not a regular file, so nothing can be appended to it")
    nearest = files.nearest_existing(location)
    if not os.access(nearest, os.W_OK) or not (status or os.path.isdir(nearest)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), nearest)
    return location


def finish_append(txn: Transaction, event: Sealed) -> None:
    """Complete an append that was cut short, or that another program's line got ahead of."""
    txn.way.check(event.path)
    txn.plan.add(Action("rewrite", event.path))
    if txn.plan.is_rehearsal:
        return
    in_place, synced = _land(txn, event)
    if in_place:
        return
    location = txn.store.path(event.path)
    log = txn.state.summary.logs[event.path]
    if is_intact(location, synced, Log(event.offset, log.chain_before)):
        lines = whole_lines(location, event.offset, synced.st_size)
        seal_from(txn, event.path, lines, event.offset, log.chain_before)


def append_unsealed(location: str, data: bytes) -> None:
    disk.make_folders(os.path.dirname(location))
    disk.append(location, [_ending(location) + data])


def _land(txn: Transaction, event: Sealed, *, checked: bool = False) -> tuple[bool, os.stat_result]:
    """Get the sealed lines into the file, once.

    Returns whether they are where the seal says, and the file's status as it was synced.
    """
    location = txn.store.path(event.path)
    data = b"".join(sealed_lines([event], txn.vault.sound_chunks))
    ours = data[-event.ours :]
    start = event.offset if event.at is None else event.at
    if files.is_file(files.status_of(location)):
        journal.unshare(location, txn.staging)
    tail = files.read_bytes(location, start) or b""
    if event.at is not None:
        tail = tail.removeprefix(b"\n")
    if tail and data.startswith(tail):
        disk.append(location, [data[len(tail) :]])
    elif not (tail.startswith(data) or b"\n" + ours in b"\n" + tail):
        if written := 0 if checked else _written_before(tail, ours):
            disk.append(location, [ours[written:]])
        else:
            append_unsealed(location, ours)
    status = os.stat(location)
    sync_log(txn.store, event.path)
    landed = files.read_bytes(location, start) or b""
    txn.history.seen.logs.pop(event.path, None)
    # Only if the file holds nothing but what was just checked and what we added.
    if checked and landed == data:
        _remember(txn, event.path, status)
    return event.at is not None or landed.startswith(data), status


def _written_before(tail: bytes, ours: bytes) -> int:
    """How many bytes of our lines end the file, if a crash cut them short after another's line."""
    start, written = len(tail), 0
    while start > 0 and len(tail) - start < len(ours):
        start = tail.rfind(b"\n", 0, start - 1) + 1
        if ours.startswith(tail[start:]):
            written = len(tail) - start
    return written


def _ending(location: str) -> bytes:
    """The newline that a torn last line needs before another can follow it."""
    size = files.size_of(location)
    last = next(files.lines(location, max(size - 1, 0), size), b"\n")
    return b"" if last == b"\n" else b"\n"


def _remember(txn: Transaction, path: str, status: os.stat_result | None) -> None:
    if status and (log := txn.state.summary.logs.get(path)):
        txn.history.seen.logs[path] = files.fingerprint(status), log.chain
