"""Bringing the working files up to a pulled history, now or after a crash.

A pull writes its list of work into the pending marker, and only then swaps the journals. So the
next writer, whichever it is, finishes the pull before it can take old files for new edits.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from ..model.chain import decode_records
from ..model.errors import Damaged, Rejected
from ..model.records import Sealed
from ..model.state import Slot
from ..store import disk, files, journal, pending
from ..store.layout import CONFIG, VAULT, object_path, vault_path
from ..store.staging import Staging
from ..store.survey import Seen
from . import config_file
from .incoming_logs import bring_log
from .obstacles import Way as Way
from .plan import Step
from .seals import events_of, seals_in_force
from .settle import may_link, settle
from .tracked import is_same, mode_in_place_of
from .transaction import Transaction


class Incoming(Struct):
    head: str  # Until the journal has this record, the pull has not happened.
    slots: dict[str, set[str]] = {}  # The digests to settle.
    claimed: set[str] = set()  # Objects that are new, or serve another slot now.
    files: list[str] = []
    logs: dict[str, tuple[int, str]] = {}  # Each one's sealed length and chain before the pull.
    deleted: list[str] = []  # These go if their bytes are stored or purged.
    leftovers: list[tuple[str, str]] = []  # These go if they hold exactly this digest.
    purged: set[str] = set()
    old_config: str | None = None  # Set where the config changes.


def announce(root: str, offset: int, work: Incoming, staging: Staging) -> None:
    path = f"{root}/{VAULT}/pending-{offset}"
    disk.replace(path, [msgspec.json.encode(work)], 0o600, via=staging.new_path())


def announced(root: str) -> Incoming | None:
    for offset in pending.offsets(root):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            data = files.read_bytes(f"{root}/{VAULT}/pending-{offset}") or b""
            return msgspec.json.decode(data, type=Incoming)
    return None


def finish(txn: Transaction) -> bool:
    """Plan what is left of a pull. False if the unfinished command was not a pull."""
    work = announced(txn.store.root)
    if work is None:
        return False
    history = journal.scan(txn.store.root).data
    if b'{"hash":"%b"' % work.head.encode() in history:
        _Finisher(txn, work).plan(history)
    return True


class _Finisher:
    def __init__(self, txn: Transaction, work: Incoming) -> None:
        self._txn = txn
        self._work = work
        self._way = txn.plan.way
        self._folders: set[str] = set()
        self._thinned: set[str] = set()  # Folders that have lost a name.

    def plan(self, history: bytes) -> None:
        txn, work = self._txn, self._work
        txn.claimed |= work.claimed
        steps: list[Callable[[], None]] = [self._config]
        steps += [partial(self._drop, path, None) for path in work.deleted]
        steps += [partial(self._drop, path, digest) for path, digest in work.leftovers]
        steps += [partial(disk.sync_many, self._thinned)]
        steps += [partial(self._slot, txn.state.slots[name]) for name in work.slots]
        if work.logs:
            seals = seals_in_force(events_of(decode_records(history)))
            steps += [partial(self._log, path, seals.get(path, [])) for path in work.logs]
        steps += [partial(self._file, path) for path in work.files]
        steps += [partial(self._erase, digest) for digest in work.purged | work.claimed]
        for step in steps:
            try:
                step()
            except (Rejected, Damaged) as error:
                txn.store.warn(f"part of a pull cannot be finished: {error}")

    def _config(self) -> None:
        txn, old = self._txn, self._work.old_config
        assert txn.state.summary.config
        held = txn.survey.look(CONFIG)
        data = files.read_bytes(txn.store.path(CONFIG))
        if old is not None and data != txn.state.summary.config.text.encode():
            if held and data != old.encode():
                txn.rescue(held)
            config_file.put_back(txn)

    def _drop(self, path: str, digest: str | None) -> None:
        """At once, since a folder may need the name. Bytes that are not stored always stay."""
        txn = self._txn
        txn.plan.check_name(path)
        held = txn.survey.look(path)
        if held is None or not held.digest or digest not in (None, held.digest):
            return
        if self._is_purged(held) or txn.survey.in_vault(held.digest):
            if files.same_content(held.status, files.status_of(txn.store.path(path))):
                disk.remove(txn.store.path(path))
                self._thinned.add(os.path.dirname(txn.store.path(path)))
        elif held.digest in txn.state.objects:
            txn.keep(held)
            txn.remove(held)

    def _clear(self, path: str) -> None:
        is_in_the_way = self._way.check(path)
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in self._txn.plan.targets:
                raise Rejected(f"{folder} would be both a file and a folder")
            self._folders.add(folder)
        if path in self._folders:
            raise Rejected(f"{path} would be both a file and a folder")
        if is_in_the_way:
            for empty, _, _ in os.walk(self._txn.store.path(path), topdown=False):
                disk.remove_folder(empty)

    def _slot(self, slot: Slot) -> None:
        txn, digests = self._txn, self._work.slots[slot.name]
        for path, take in slot.names():
            if take.blake3 not in digests:
                continue
            self._clear(path)
            held = txn.survey.look(path) if self._work.purged else None
            # Left to `settle`, purged bytes would be rescued.
            if held and self._is_purged(held) and (source := txn.secure(take.blake3)):
                first = next(t for t in slot.versions if t.blake3 == take.blake3 and not t.purged)
                stored = txn.survey.look(object_path(take.blake3))
                linked = may_link(stored.status, take) if stored else first.mode == take.mode
                if linked and txn.state.objects[take.blake3].slot == slot.name:
                    source = txn.store.path(object_path(take.blake3))
                else:
                    source = txn.private_copy(take.blake3, source, take.mode)
                txn.plan.name(Step(path, source, held.status))
        if settle(txn, slot, digests):
            raise Damaged(f"no good copy of a version of {slot.name} is left")

    def _log(self, path: str, seals: list[Sealed]) -> None:
        if path not in self._txn.plan.targets:
            self._clear(path)
            self._txn.plan.leave(path)
            bring_log(self._txn, path, seals, *self._work.logs[path])

    def _file(self, path: str) -> None:
        txn = self._txn
        take = txn.state.files[path].current
        if path in txn.plan.targets:
            return
        self._clear(path)
        held = txn.survey.look(path)
        if held and is_same(take, held.digest, held.status.st_mode):
            return
        if (source := txn.secure(take.blake3, [object_path(take.blake3)])) is None:
            raise Damaged(f"no good copy of {path} is left")
        mode = mode_in_place_of(held, take)
        staged = txn.survey.staged.get(take.blake3)
        if staged and staged.modes[1:] == (mode,) and not txn.state.objects[take.blake3].slot:
            # The download made this second copy, for the first file that wants it.
            txn.plan.unsynced.append(source := txn.survey.staged.pop(take.blake3).copies[1])
        else:
            source = txn.private_copy(take.blake3, source, mode)
        if held and not self._is_purged(held):
            txn.rescue(held)
        txn.plan.name(Step(path, source, held.status if held else None))

    def _erase(self, digest: str) -> None:
        txn = self._txn
        blob = txn.state.objects.get(digest)
        if blob and blob.slot:
            return
        for path in (object_path(digest), vault_path(digest))[: 1 if blob else 2]:
            if held := txn.survey.look(path):
                if blob or held.digest != digest:
                    txn.rescue(held)
                txn.remove(held)

    def _is_purged(self, held: Seen) -> bool:
        return held.digest in self._work.purged and held.digest not in self._txn.state.objects
