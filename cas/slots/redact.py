"""Removing a secret from all that a project has recorded.

Text in the journal and in logs is overwritten in place, and stored files that hold the secret are
purged. Like a pull, it announces its work and then swaps both journals, so that any writer can
finish it after a crash without knowing the secret.
"""

from msgspec import Struct

from ..model import long_text, operations, redactions
from ..model.chain import decode_records
from ..model.errors import Damaged, Failed
from ..model.fold import fold
from ..model.records import Purged, Redacted
from ..model.secret import Secret
from ..reconcile import recovery, redaction
from ..reconcile.converge import purge_work
from ..reconcile.log_append import seal_log
from ..reconcile.seals import is_intact
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..store import disk, files, history, journal, lock, pending, shelter, staging
from ..store.handle import Store
from ..store.history import History, LastSeen
from .secret_search import Occurrence, Search, Traces

_ATTEMPTS = 8
_PURGED_EARLIER = Occurrence(
    "all that was purged earlier and is still on a remote, since it cannot be searched", "deleted"
)


class Redaction(Struct, frozen=True):
    done: bool  # False where this only lists where the secret is.
    removed: list[Occurrence]  # Or would be.
    left: list[Occurrence]
    unsearched: list[str]  # Content that history names and that this copy cannot read.
    remotes: list[str]  # These have it until their next push.


def redact(store: Store, text: str, *, yes: bool) -> Redaction:
    search = Search(store.root, Secret(text))
    config = history.read_state(store).summary.config
    remotes = list(config.settings.remotes) if config else []
    # Reading all content takes long, so it is done before the lock, which then reads what is new.
    data = journal.scan(store.root).data
    found = search.traces(data)
    on_remotes = [_PURGED_EARLIER] if remotes and _has_new_purges(data) else []
    if not yes:
        return Redaction(False, found.removable + on_remotes, found.left, found.unsearched, remotes)
    with Writer(store) as writer:
        found = _remove(writer, search, found.new_logs, has_remotes=bool(remotes))
        with writer.transaction(operations.REDACT):
            # Like any writer, this one has first finished what the pending marker lists.
            redaction.update_list(store.root, journal.read_from(store.root))
    after = search.traces(journal.scan(store.root).data)
    stayed = [
        Occurrence(each.where, "it is still there; run this again") for each in after.removable
    ]
    if shelter.lags(store.root):
        stayed.append(Occurrence("the shelter", "it could not be changed; run this again"))
    return Redaction(
        True, found.removable + on_remotes, after.left + stayed, after.unsearched, remotes
    )


def _has_new_purges(data: bytes) -> bool:
    """A remote keeps purged content, which may hold the secret and cannot be searched here."""
    return bool(redactions.purged_around_last(data)[1])


def _remove(writer: Writer, search: Search, new_logs: list[str], *, has_remotes: bool) -> Traces:
    store, root = writer.store, writer.store.root
    for _ in range(_ATTEMPTS):
        # What other tools wrote to the logs and the manifest is recorded first, and so is found.
        with writer.transaction(operations.REDACT) as txn:
            for path in dict.fromkeys([*txn.state.summary.logs, *new_logs]):
                seal_log(txn, path)
        with lock.exclusive(store, operations.REDACT.name) as check_lock:
            scan = journal.scan(root)
            if scan.head != txn.state.summary.head or scan.found or pending.offsets(root):
                continue
            found = search.traces(scan.data)
            _check_logs(store, found)
            for path in found.loose_files:
                data = search.secret.masked(files.read_bytes(path) or b"")
                disk.replace(path, [data], 0o600)
            staging.sweep(root)
            if found.masks or found.erased or (has_remotes and _has_new_purges(scan.data)):
                target, work = _plan(writer, scan.data, found, search.secret)
                check_lock()
                redaction.drop_caches(root)
                recovery.announce(root, len(scan.data), work, writer.staging)
                journal.replace(root, scan, target, writer.staging)
            return found
    raise Failed("other commands keep writing here; redact again when they are done")


def _check_logs(store: Store, found: Traces) -> None:
    """Lines that differ from the sealed ones would be taken for new, secret and all."""
    for path in found.logs:
        location = store.path(path)
        if not is_intact(location, files.status_of(location), found.state.summary.logs[path]):
            raise Damaged(
                f"sealed lines of {path} were changed, so nothing was redacted; "
                "run `ralph-cas repair`, then redact"
            )


def _plan(
    writer: Writer, old: bytes, found: Traces, secret: Secret
) -> tuple[bytes, recovery.Incoming]:
    """The new journal, whose content is stored by now, and the work that follows from it."""
    masked = redactions.applied(old, [Redacted(found.masks)])
    past = History(writer.store.root, fold(decode_records(masked)), len(old), LastSeen())
    txn = writer.draft(operations.REDACT, past)
    seals = {digest: _masked_seal(txn, digest, secret) for digest in found.seals}
    texts = {
        stand_in: long_text.stand_in(secret.masked(text.encode()).decode())
        for stand_in, text in found.state.texts.items()
        if secret.is_in(text.encode())
    }
    draft = Redacted(found.masks, seals=seals, texts=texts, erased=sorted(found.erased))
    redaction.record(txn, draft, masked, found.logs, txn.content)
    writer.store_content(txn)
    purges = [event for event in txn.events if isinstance(event, Purged)]
    line = txn.close_record()
    logs = found.state.summary.logs
    work = recovery.Incoming(
        head=txn.state.summary.head,
        purged=found.erased - txn.state.objects.keys(),
        logs={path: (logs[path].length, logs[path].chain) for path in found.logs},
    )
    for purge in purges:
        work.add(purge_work(txn.state, purge))
    return masked + line, work


def _masked_seal(txn: Transaction, digest: str, secret: Secret) -> str:
    lines = files.lines_of(txn.content(digest) or ())
    return txn.stage_bytes(map(secret.masked, lines), txn.vault.readers(digest)).digest
