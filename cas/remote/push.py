"""Sending what a remote lacks: content first, then one create-only write of history."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from ..model import operations
from ..model.chain import decode_records
from ..model.errors import Failed, Rejected
from ..model.fold import fold
from ..model.modes import READERS
from ..model.records import Event, GitIgnored, Redacted
from ..model.redactions import recorded_in
from ..model.state import State
from ..reconcile import config_file, trust
from ..reconcile.git_ignored import newly_ignored
from ..reconcile.log_append import seal_log
from ..reconcile.manifest_file import ManifestFile
from ..reconcile.writer import transaction
from ..store import files, history, journal, lock
from ..store.git import NoAnswer
from ..store.handle import Progress, Store
from ..store.history import History, LastSeen
from ..store.vault import Vault
from . import check as checking
from . import content, erasing, histories
from .backend import Backend, connect, write_whole
from .content import Inventory
from .decoding import Reader
from .remotes import choose, gets_everything, in_force
from .sending import NoGoodCopy, Sender
from .withholding import held_back, secret_digests

_ATTEMPTS = 8


class Pushed(Struct):
    remote: str
    url: str
    head: str = ""
    commits: int = 0
    objects: int = 0
    bytes: int = 0
    behind: int = 0  # Commits that only the remote has.
    withheld: int = 0  # Objects that may hold keys, and stay here.
    held_back: int = 0  # Files that git ignores, whose content stays here.
    checked_bytes: int | None = None
    mended: list[str] = []  # The remote's files that were damaged.
    redacted: bool = False  # Whether this push took a redacted secret out of the remote.


def push(
    store: Store,
    remote: str | None,
    *,
    check: bool = False,
    allow_secrets: bool = False,
    seal: bool = True,
    progress: Progress | None = None,
    on_contact: Callable[[], None] | None = None,
) -> Pushed:
    root = store.root
    state = history.load(root).state
    if state.summary.started is None:
        _trusted_history(store)  # If the store was lost, this says how to get it back.
        raise history.no_store(root)
    name, url = choose(root, in_force(root, state), remote)
    if seal:
        _record_loose_ends(store, state)
    if not gets_everything(in_force(root, state), name):
        _record_ignored(store, state)
    # A folder that was pushed to and is gone is more likely unmounted than unwanted.
    backend = connect(url, may_start=histories.load_pushed(root, url) is None)
    result = Pushed(name, url)
    for _ in range(_ATTEMPTS):
        attempt = _Attempt(store, backend, result, progress)
        if on_contact:
            on_contact()
        try:
            if attempt.run(check, allow_secrets):
                return result
        except NoGoodCopy:
            # If the history has moved on, a purge may have taken the content: try again.
            if history.load(root).state.summary.head == result.head:
                raise
    raise Failed(f"{name} keeps changing under other pushes; try again")


def _record_loose_ends(store: Store, state: State) -> None:
    """Record the lines that others appended to known logs, and an edited config, to push them."""
    grown = [
        path
        for path, log in state.summary.logs.items()
        if (status := files.status_of(store.path(path))) and status.st_size > log.length
    ]
    edited = None
    with suppress(Rejected):
        edited = config_file.edited(store.root, state)
    if (grown or edited) and os.access(store.layout.journals[0], os.W_OK):
        with transaction(store, operations.PUSH) as txn:
            for path in grown:
                seal_log(txn, path)


def _record_ignored(store: Store, state: State) -> None:
    """Ask git which files it ignores now, since no snapshot may have seen its present settings."""
    settings = config_file.settings_now(store.root, state)
    try:
        ignored = newly_ignored(store.root, state, settings, state.files)
    except NoAnswer as error:
        error.add_note("nothing was pushed; mend git, or use `ralph-cas remote add --everything`")
        raise
    if ignored:
        with transaction(store, operations.PUSH) as txn:
            txn.emit(GitIgnored(ignored))


def _trusted_history(store: Store) -> tuple[bytes, State]:
    """Writers are kept out while the files are read, and not while they are folded."""
    with lock.shared(store):
        scan = journal.scan(store.root)
        manifest = ManifestFile(store.root, state := State())
        _ = manifest.data
    past = History(
        store.root, fold(decode_records(scan.data), state), len(scan.data), LastSeen(), scan=scan
    )
    if doubt := trust.doubt(store.root, past, manifest):
        raise trust.refusal(doubt)
    return scan.data, state


def _has_joined_redaction(lines: bytes) -> bool:
    commits = decode_records(lines) if recorded_in(lines) else ()
    joins = (commit for _, commit in commits if commit.op == operations.JOIN.name)
    return any(isinstance(event, Redacted) for commit in joins for event in commit.events)


class _Attempt:
    def __init__(
        self, store: Store, backend: Backend, result: Pushed, progress: Progress | None
    ) -> None:
        self._root = root = store.root
        self._backend = backend
        self._result = result
        self._progress = progress
        self._ours, self._state = _trusted_history(store)
        self._mode = journal.readers(root) & READERS | 0o400
        self._mark = histories.load_pushed(root, backend.url)
        self._known = self._mark.covered(self._ours) if self._mark else 0
        secrets = secret_digests(self._state)
        absent = Vault.of(root).absent()
        settings = in_force(root, self._state)
        if settings.push_secrets:
            secrets &= absent
        self._kept_back = secrets | absent
        if not gets_everything(settings, result.remote):
            staying, digests = held_back(self._state)
            self._kept_back |= digests
            result.held_back = len(staying)
        result.head, result.withheld = self._state.summary.head, len(secrets)

    def run(self, check: bool, allow_secrets: bool) -> bool:
        """False if another push got in first."""
        backend, ours, result = self._backend, self._ours, self._result
        must_erase = erasing.is_due(self._root, backend.url, ours)
        if not (check or must_erase) and self._is_up_to_date():
            backend.sync()
            return True
        mends = checking.history_mends(backend, ours, self._known) if check else {}
        if mends:
            if not allow_secrets:
                self._refuse_keys(self._known)
            self._send_content(check)
            for start, data in mends.items():
                write_whole(backend, key := histories.key(start), data, self._mode)
                result.mended.append(key)
        listed = histories.listed(backend)
        if self._progress:
            self._progress(0, 0)
        theirs = histories.read_history(backend, listed, ours)
        histories.check_same_project(ours, theirs, backend.url)
        ours, theirs, shared = histories.compared(ours, theirs, backend.url)
        if shared < len(ours) and shared < len(theirs):
            raise histories.diverged(result.remote, ours[shared:], theirs[shared:])
        result.behind = theirs.count(b"\n", shared)
        if check and result.behind:  # This copy may still have what another one has redacted.
            self._kept_back |= erasing.erased_by(theirs)
        if not allow_secrets:
            self._refuse_keys(shared)
        if not mends and (check or not result.behind):
            self._send_content(check)
        last = listed[-1].start if listed else 0
        if shared < len(ours):
            if not backend.create(histories.key(shared), ours[shared:], self._mode):
                return False
            result.commits, last = ours.count(b"\n", shared), shared
        else:
            backend.sync()  # The history that is there may be from a push that was killed.
        if must_erase or check:
            whole = max(ours, theirs, key=len)
            result.redacted = erasing.carry_out(self._root, backend, whole, self._mode)
        histories.save_pushed(self._root, backend.url, self._ours, len(ours), last)
        return True

    def _refuse_keys(self, start: int) -> None:
        """Search the history from this offset on, which is the part that the remote lacks.

        A redaction that was joined has not seen the remote's own work, so then all is searched.
        """
        if start == len(self._ours):
            return
        if _has_joined_redaction(self._ours[start:]):
            start = 0
        from ..logs.leaks import leaks

        def events(begin: int, end: int | None) -> Iterator[Event]:
            yield from history.events_of(decode_records(self._ours[begin:end]))

        if found := leaks(self._root, self._state, events(start, None), events(0, start)):
            more = f" (and {len(found) - 1:,} more, which `ralph-cas verify` lists)"
            raise Rejected(
                f"{found[0]}{more * (len(found) > 1)}. Nothing was pushed. Revoke the key; "
                "`ralph-cas redact` removes it, and `ralph-cas push --allow-secrets` sends the "
                "history as it is"
            )

    def _is_up_to_date(self) -> bool:
        """This takes two requests, whatever the size of the project."""
        if self._mark is None or self._known != len(self._ours):
            return False
        last = histories.listed(self._backend, self._mark.last_segment)
        at_end = len(last) == 1 and last[0].end == len(self._ours)
        return at_end and histories.matches(self._backend, last[0], self._ours)

    def _send_content(self, check: bool) -> None:
        state, result = self._state, self._result
        shared = [digest for digest in state.objects if digest not in self._kept_back]
        cached_in = None if check else self._root
        only_raw = state.summary.format == 1
        inventory = content.take_inventory(self._backend, cached_in, only_raw=only_raw)
        sender = Sender(self._root, state, self._backend, inventory, shared)
        damaged = self._find_damage(inventory, shared) if check else []
        objects, size = sender.send(damaged, self._progress)
        result.mended += damaged
        result.objects += objects
        result.bytes += size

    def _find_damage(self, inventory: Inventory, shared: list[str]) -> list[str]:
        """Drop bad copies from the inventory. Returns the files that must be sent again."""
        sizes, local = content.known_sizes(self._state), Vault.of(self._root).sound_chunks
        reader = Reader(self._backend, inventory, sizes, local)
        self._result.checked_bytes = checking.drop_bad_places(
            self._backend, inventory, reader, shared, self._progress
        )
        needed = set(shared) - inventory.depths(sizes).keys()
        sound = {(d, place.key) for d in needed for place in inventory.find(d, sizes[d])}
        return sorted(
            key
            for key, members in inventory.files.items()
            if any(m.digest in needed and (m.digest, key) not in sound for m in members)
        )
