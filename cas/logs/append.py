"""Appending entries: sealed in the same commit as the files that they name."""

import errno
from collections.abc import Sequence

from ..model import operations
from ..model.errors import Damaged, LockTimeout
from ..reconcile import sealing
from ..reconcile.log_repair import sync_log
from ..reconcile.obstacles import Way
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store.handle import Store
from ..store.lock import NoLocks
from .entries import Entry, encode
from .masking import known_secrets, masked_entry
from .named_files import store_named_files, with_hash

_STORE_CLOSED = (errno.EACCES, errno.EPERM, errno.EROFS)


def append(store: Store, entry: Entry) -> Entry:
    """Returns the entry as written. It lands even where the store cannot be written."""
    Way(store.root).check_name(entry.log)
    location = sealing.check_appendable(store.path(entry.log), entry.log)
    try:
        with Writer(store, creates=True) as writer, writer.transaction(operations.LOG) as txn:
            return add(txn, [entry])[0]
    except (Damaged, LockTimeout, NoLocks, OSError) as error:
        # None of these follows the commit, so the entry is not written twice.
        if isinstance(error, OSError) and error.errno not in _STORE_CLOSED:
            raise
        entry = _masked(store, with_hash(entry, None))
        sealing.append_unsealed(location, encode(entry))
        sync_log(store, entry.log)
        store.warn(f"the entry was written but not sealed: {error}")
        return entry


def add(txn: Transaction, entries: Sequence[Entry]) -> list[Entry]:
    """Make entries part of a commit that has other work too."""
    written = [_masked(txn.store, store_named_files(txn, entry)) for entry in entries]
    for log in dict.fromkeys(entry.log for entry in written):
        sealing.append(txn, log, b"".join(encode(each) for each in written if each.log == log))
    return written


def _masked(store: Store, entry: Entry) -> Entry:
    return Entry(entry.type, entry.log, masked_entry(entry.fields, known_secrets(store.root)))
