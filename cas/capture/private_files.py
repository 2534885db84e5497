"""A snapshot's work on the private files. It is done under the lock, as they are few and small."""

import errno
import os

from ..model.records import FileDeleted
from ..reconcile.private import PrivateTransaction
from ..reconcile.record import is_recorded, record_file
from ..reconcile.walk import UNREADABLE
from ..store.files import CHUNK_BYTES, Changing, fingerprint
from . import known_files
from .scan import NO_DATA_FOLDER, NOT_RECORDED, Scan

# Trouble with the data folder must not keep the other files from being recorded.
_NO_PLACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


def record_private(txn: PrivateTransaction, scanned: Scan, idle_s: float, began: int) -> list[str]:
    """Returns the files that are still being written. Those that fail are added to `skipped`."""
    survey = txn.survey
    for tracked in txn.live_files():
        status = survey.own_status(path := tracked.name)
        if path in scanned.private or path in survey.unreadable:
            continue
        seen = survey.entry(path) if status else None
        if seen and seen.kind == tracked.current.kind:
            scanned.private[path] = seen.status
        else:
            txn.emit(FileDeleted(path))
    if not scanned.private:
        return []
    if not txn.prepare():
        scanned.skipped += ((path, NO_DATA_FOLDER) for path in scanned.private)
        return []
    survey.digests.update(txn.past.known_files())
    busy, large = [], {}
    for path, status in sorted(scanned.private.items()):
        seen = survey.entry(path)
        if reason := survey.unreadable.get(path):
            scanned.skipped.append((path, f"{UNREADABLE}: {reason}"))
        elif not (seen and seen.digest):
            busy.append(path)
        elif is_recorded(txn.state.files.get(path), seen):
            if seen.size >= CHUNK_BYTES and known_files.has_stable_times(seen.status, began):
                large[fingerprint(seen.status)] = seen.digest
        elif known_files.is_fresh(status, idle_s):
            busy.append(path)
        else:
            try:
                record_file(txn, seen, created=txn.now)
            except Changing:
                busy.append(path)
            except OSError as error:
                if error.errno not in _NO_PLACE:
                    raise
                cause = f"the data folder cannot take it ({os.strerror(error.errno)})"
                scanned.skipped.append((path, f"{NOT_RECORDED}: {cause}"))
    txn.past.remember(large)
    return busy
