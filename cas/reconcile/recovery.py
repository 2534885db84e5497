"""The work that an unfinished command left, after a crash or when another program got in the way.

Most commands leave only their commit, and the work follows from its events. A pull replaces whole
journals, so it writes its work into the pending marker first. Either way the next writer finishes
it, before it could take the old files for new edits.
"""

import os
from contextlib import suppress

import msgspec

from ..model import operations
from ..model.errors import CasError, Rejected
from ..model.records import (
    Accepted,
    Added,
    Archived,
    Commit,
    Configured,
    Event,
    FileChanged,
    FileDeleted,
    Mended,
    Moved,
    Promoted,
    Purged,
    Removed,
    Sealed,
    Thinned,
)
from ..model.state import Log, Slot, State, Tracked
from ..store import disk, files, local_facts, pending
from ..store.layout import CONFIG
from ..store.private import folders_of
from ..store.staging import Staging
from ..store.vault import Vault
from .converge import (
    Work,
    clear_folder,
    converge,
    plan_removals,
    purge_work,
    removal_work,
    slot_work,
)
from .log_repair import with_folders
from .moving import move_work, old_files
from .obstacles import Obstacle
from .outside_takes import catch_up
from .seals import is_intact
from .transaction import Transaction


class Incoming(Work, kw_only=True):
    """A pull's work."""

    head: str  # Until the journal has this record, the pull has not happened.
    old_config: str | None = None  # Set where the config changes.
    # Files that this copy never got, and whose content the pull stores before it has happened.
    late_files: list[str] = msgspec.field(default_factory=list)


def announce(root: str, offset: int, work: Incoming, staging: Staging) -> None:
    pending.mark_with(root, offset, msgspec.json.encode(work), staging)


def announced(root: str) -> Incoming | None:
    for data in pending.contents(root):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(data, type=Incoming)
    return None


def sync_leftovers(vault: Vault, state: State) -> None:
    """Sync all that a killed writer may have changed. It looks done, so no plan would."""
    layout = vault.survey.layout
    places = {*state.summary.logs, *state.folders, *map(os.path.dirname, state.files)}
    with suppress(FileNotFoundError, NotADirectoryError):
        objects = layout.relative(layout.objects)
        places.update(f"{objects}/{name}" for name in os.listdir(layout.objects))
    places.update(map(layout.relative, (layout.objects, layout.vault, *vault.folders())))
    paths = {path for place in places for path in with_folders(layout.root, place)}
    paths.update(folders_of(layout.root))
    disk.sync_many(
        [p for p in paths if os.path.isdir(p) or os.path.isfile(p) if os.access(p, os.R_OK)]
    )


def recover(txn: Transaction, commits: list[Commit], *, mends_logs: bool = False) -> None:
    """Plan the unfinished work. What cannot be done is left for verify, and blocks no writer."""

    def warn(error: CasError) -> None:
        txn.store.warn(f"an earlier command cannot be finished: {error}")

    private = _work_of(txn.private, txn.private.past.unfinished())
    plan_removals(txn.private, Work(deleted=private.deleted), warn)
    work: Work
    if (pull := announced(txn.store.root)) is None:
        work = _work_of(txn, commits)
    elif not txn.history.has_record(pull.head):
        # With their content here, these would pass for files that the user has deleted.
        converge(txn, Work(files=[p for p in pull.late_files if _is_yet_to_write(txn, p)]), warn)
        return
    elif _clear_the_way(txn, work := pull):
        txn.is_partial = True
        return
    else:
        work.config = _config_lags(txn, pull.old_config)
    if mends_logs:
        # The rewrite includes our lines. An append first would make a file that no dry run sees.
        damaged = [seal for seal in work.appends if _follows_damage(txn, seal)]
        work.damaged_logs += (seal.path for seal in damaged)
        work.appends = [seal for seal in work.appends if seal not in damaged]
    if converge(txn, work, warn):
        txn.store.warn("an earlier command cannot be finished: no good copy of a version is left")
    converge(txn.private, Work(files=private.files), warn)


def _is_yet_to_write(txn: Transaction, path: str) -> bool:
    """Whether the vault has a tracked file's content, and nothing is at its path."""
    tracked = txn.state.files.get(path)
    if tracked is None or tracked.deleted or txn.survey.own_status(path):
        return False
    return txn.vault.has(tracked.current.blake3)


def _follows_damage(txn: Transaction, seal: Sealed) -> bool:
    """Whether the lines before a log's last seal were changed, other than by a switch of branch."""
    log = txn.state.summary.logs[seal.path]
    location, earlier = txn.store.path(seal.path), Log(seal.offset, log.chain_before)
    if is_intact(location, files.status_of(location), earlier):
        return False
    return not txn.checkout.has_switched_log(seal.path, log)


def _clear_the_way(txn: Transaction, work: Incoming) -> bool:
    """Plan a pull's removals alone, and return whether there are any.

    A pull may turn a file into a folder or back, so it removes before it writes.
    """
    before = len(txn.plan.actions)
    plan_removals(txn, work, lambda error: None)
    txn.way.leaving |= txn.plan.targets
    slots = ((txn.state.slots[name], digests) for name, digests in work.slots.items())
    names = (path for slot, ds in slots for path, take in slot.names() if take.blake3 in ds)
    tracked = (path for path in work.files if txn.state.files[path].current.kind != "folder")
    for path in (*names, *tracked, *work.logs):
        with suppress(Obstacle):
            if txn.folder_modes(path) is not None:  # Not behind a symbolic link.
                clear_folder(txn, path)
    return len(txn.plan.actions) > before


def _config_lags(txn: Transaction, old_text: str | None) -> bool:
    """Whether the pulled config is still to be written. An edit made since is rescued first."""
    assert txn.state.summary.config
    data = files.read_bytes(txn.store.layout.config)
    if old_text is None or data == txn.state.summary.config.text.encode():
        return False
    if data != old_text.encode() and (held := txn.survey.look(CONFIG)):
        txn.rescue(held)
    return True


def _thinned_here(txn: Transaction, event: Thinned) -> list[str]:
    """What this copy set out to drop. Another copy's thinning takes nothing from this one."""
    dropped = local_facts.load(txn.store.root).withheld.intersection(event.digests)
    return [each for each in dropped if (blob := txn.state.objects.get(each)) and blob.thinned]


def _work_of(txn: Transaction, commits: list[Commit]) -> Work:
    work = Work()
    swapped: dict[str, bool] = {}  # By slot, whether its current name was to be replaced.
    moved: dict[str, None] = {}
    last_of_log: dict[str, Event] = {}
    for commit in commits:
        swaps = operations.named(commit.op).swaps_names
        for event in commit.events:
            match event:
                case Added() | Archived() | Promoted() | Removed():
                    swapped[event.slot] = swapped.get(event.slot) or swaps
                case Moved():
                    swapped[event.name] = swapped.pop(event.slot, False) or swaps
                    moved.pop(event.slot, None)
                    moved[event.name] = None
                case Sealed() | Mended() | Accepted():
                    last_of_log[event.path] = event
                case FileChanged() if event.take.origin != "found":
                    if _still_holds_old_version(txn, txn.state.files[event.path]):
                        work.files.append(event.path)
                case FileDeleted() if swaps:
                    if _still_holds_last_version(txn, txn.state.files[event.path]):
                        work.deleted.append(event.path)
                case Purged():
                    work.add(purge_work(txn.state, event))
                case Thinned():
                    txn.vault.thin(_thinned_here(txn, event))
                case Configured():
                    work.config = _config_is_as_before(txn)
    for name in moved:
        txn.vacated.update(old_files(txn.state.slots[name]))
    for name, swaps in swapped.items():
        slot = txn.state.slots[name]
        if name in moved:
            work.add(move_work(txn.state, slot))
        if slot.removed:
            work.add(removal_work(txn.state, slot))
            continue
        if not swaps:
            # Another tool may have just made room there, and would write through our link.
            txn.plan.leave(slot.path)
        elif _holds_a_newer_take(txn, slot):
            with suppress(Rejected):
                catch_up(txn, slot.name, slot.stem, slot.current.ext)
        work.add(slot_work(slot, switched=swaps))
    for path, last in last_of_log.items():
        if isinstance(last, Mended):
            work.damaged_logs.append(path)
        elif isinstance(last, Sealed) and last.ours:
            work.appends.append(last)
    return work


def _holds_a_newer_take(txn: Transaction, slot: Slot) -> bool:
    """Whether another tool has written at the current name since. Its work must not be undone."""
    held = txn.survey.look(slot.path)
    return held is not None and all(take.blake3 != held.digest for take in slot.versions)


def _still_holds_old_version(txn: Transaction, tracked: Tracked) -> bool:
    """Whether the file is yet to be replaced. Other bytes in it are newer work, and stay."""
    held = txn.survey.entry(tracked.name)
    if held is None or held.kind == "folder":
        return not tracked.deleted
    is_old = any(take.blake3 == held.digest for take in tracked.versions[-2:-1])
    return is_old and not tracked.deleted


def _still_holds_last_version(txn: Transaction, tracked: Tracked) -> bool:
    """Whether a deletion is to be finished. If the file has gone, its folders may be left."""
    held = txn.survey.entry(tracked.name)
    return tracked.deleted and (held is None or held.digest == tracked.current.blake3)


def _config_is_as_before(txn: Transaction) -> bool:
    """Whether the file has the text before the last, which would pass for a user's edit."""
    events = txn.history.events()
    texts = [event.text.encode() for event in events if isinstance(event, Configured)]
    return files.read_bytes(txn.store.layout.config) in texts[-2:-1] and not txn.is_planned(CONFIG)
