"""The planner: the steps that bring files in line with what the state calls for.

Every command that writes working files says what to look at, as `Work`, and `converge` compares
that part of the disk with the state. It plans nothing for what is right already, so the same work
can be planned again after a crash.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial

from msgspec import Struct

from ..model import clashes
from ..model.errors import CasError, Damaged, Rejected
from ..model.modes import narrowed
from ..model.names import folders_above
from ..model.records import Purged, Sealed, Version
from ..model.side_files import INDEX, SIDES, belongs
from ..model.state import Slot, State, Tracked
from ..model.wanted import former_names
from ..store import disk, files
from ..store.files import fingerprint
from ..store.layout import object_path
from ..store.plan import Action, Placing, Shaping
from ..store.survey import Seen, Survey, kind_on_disk
from ..store.vault import Vault, no_good_copy
from . import config_file, log_append, log_repair
from .links import plan_slot
from .obstacles import is_folder, obstructed
from .seals import seals_in_force
from .transaction import Transaction


class Work(Struct, kw_only=True, omit_defaults=True):
    """The part of a project to bring in line with the state."""

    # Files that the state no longer calls for. Folders that they leave empty go with them.
    deleted: list[str] = []  # These go if their bytes are stored or purged.
    leftovers: list[tuple[str, str]] = []  # These go if they hold exactly this digest.
    cleared: list[str] = []  # These go in any case, and other bytes in them are rescued.
    purged: set[str] = set()  # Content that must leave the store, unless it is recorded again.
    claimed: set[str] = set()  # Objects that are new, or serve another slot or none now.
    # Files that it does call for.
    stored: dict[str, list[str]] = {}  # Vault copies, each with the files that may supply it.
    stored_seals: list[Sealed] = []  # Vault copies that a log can supply.
    packs: list[str] = []  # Packs to write again.
    slots: dict[str, set[str]] = {}  # By slot, the digests whose objects and names to check.
    relink: bool = False  # Names that are sound copies become links again.
    files: list[str] = []
    logs: dict[str, tuple[int, str]] = {}  # Pulled logs, with their length and chain before.
    damaged_logs: list[str] = []
    appends: list[Sealed] = []
    config: bool = False

    def add(self, other: "Work") -> None:
        for name in Work.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if name == "slots":
                for slot, digests in other.slots.items():
                    self.slots.setdefault(slot, set()).update(digests)
            elif isinstance(ours, list):
                ours += theirs
            else:
                ours |= theirs
                setattr(self, name, ours)


def slot_work(slot: Slot, digests: set[str] | None = None, *, switched: bool = False) -> Work:
    """For the versions with these digests, or all. `switched` says that another one is current."""
    if digests is None:
        digests = {take.blake3 for take in slot.versions}
    return Work(slots={slot.name: digests}, leftovers=[*former_names(slot)] if switched else [])


def removal_work(state: State, slot: Slot) -> Work:
    """For a removed slot. Each name that holds one of its versions goes, unless it is another's."""
    work = slot_work(slot)
    for take in slot.versions:
        paths = filter(None, (take.file, slot.stem + take.ext))
        work.leftovers += (
            (path, take.blake3) for path in paths if not clashes.is_held(state, path)
        )
    return work


def purge_work(state: State, purge: Purged) -> Work:
    work = Work(purged=set(purge.freed), claimed=set(purge.heirs))
    for name in dict.fromkeys(name for name, _ in purge.versions):
        slot, numbers = state.slots[name], {n for owner, n in purge.versions if owner == name}
        in_use = {path for path, _ in slot.names()}
        names = (take.file for take in slot.versions if take.version in numbers)
        work.cleared += (path for path in names if path and path not in in_use)
    for digest, heir in purge.heirs.items():
        if heir:
            work.slots.setdefault(heir, set()).add(digest)
    return work


def converge(
    txn: Transaction, work: Work, on_trouble: Callable[[CasError], None] | None = None
) -> set[str]:
    """Plan the work. Returns the digests of slots' versions of which no good copy is left.

    Trouble with a path is raised, unless there is an `on_trouble` to tell. Then the rest goes on.
    """
    attempt = _attempts(on_trouble)
    state, lost = txn.state, set()
    txn.new_objects |= work.claimed
    txn.purged |= work.purged
    if work.config:
        with attempt():
            config_file.put_back(txn)
    for seal in work.stored_seals:
        with attempt():
            lines = files.lines(txn.store.path(seal.path), seal.offset, seal.offset + seal.length)
            txn.stage_bytes(lines, 0o400)
    for digest, candidates in work.stored.items():
        with attempt():
            if not txn.secure(digest, candidates):
                lost.add(digest)
            elif state.objects[digest].slot:
                txn.vault.keep_raw(digest)
    for path in work.packs:
        txn.vault.rewrite_pack(path)
    for name, digests in work.slots.items():
        lost |= plan_slot(txn, state.slots[name], digests - lost, attempt, relink=work.relink)
    _plan_logs(txn, work, attempt)
    plan_removals(txn, work, on_trouble)
    for path in work.files:
        with attempt():
            _plan_file(txn, state.files[path], lost)
    for digest in sorted(work.purged | work.claimed):
        with attempt():
            _plan_erasure(txn, digest)
    return lost


def plan_removals(
    txn: Transaction, work: Work, on_trouble: Callable[[CasError], None] | None = None
) -> None:
    """The part of `converge` that removes working files. Bytes that are not stored always stay."""
    attempt = _attempts(on_trouble)
    txn.purged |= work.purged
    # By path, the digests that it may hold and still go. None stands for a deleted or cleared file.
    doomed: dict[str, set[str] | None] = dict.fromkeys((*work.deleted, *work.cleared))
    for path, digest in work.leftovers:
        if (digests := doomed.setdefault(path, set())) is not None:
            digests.add(digest)
    cleared, deleted = set(work.cleared), set(work.deleted)
    emptied = {folder for path in doomed for folder in folders_above(path)}
    arriving = set(work.files)
    for path, digests in doomed.items():
        with attempt():
            held = txn.survey.entry(path) if path in deleted else txn.survey.look(path)
            if txn.is_planned(path) or held is None or path in arriving:
                continue
            if path in deleted and (held.kind == "folder" or clashes.is_held(txn.state, path)):
                emptied.add(path)
                continue
            if digests is not None:
                goes = held.digest in digests
            else:
                goes = path in cleared or _is_stored_or_purged(txn, held.digest)
            if goes:
                txn.way.check_name(path)
                txn.remove(held)
                txn.way.leaving.add(path)
    for folder in sorted(emptied, reverse=True):
        _plan_pruning(txn, folder)


def _is_stored_or_purged(txn: Transaction, digest: str) -> bool:
    is_recorded = digest in txn.state.objects or digest in txn.purged
    return is_recorded or bool(digest and txn.vault.is_sound(digest))


def _plan_pruning(txn: Transaction, folder: str) -> None:
    """Remove a folder that will be empty, unless the state calls for it."""
    for state in txn.states:
        tracked = state.files.get(folder)
        is_kept = tracked and not tracked.deleted and tracked.current.kind == "folder"
        if is_kept or folder in state.folders or txn.is_planned(folder):
            return
    with suppress(OSError):
        held = txn.survey.own_status(folder)
        if held and is_folder(txn.store.root, folder) and _inside(txn, folder) <= txn.way.leaving:
            txn.plan.name(Placing(folder, None, held), Action("remove", folder))
            txn.way.leaving.add(folder)


def _is_being_emptied(txn: Transaction, folder: str) -> bool:
    with suppress(OSError):
        return bool(inside := _inside(txn, folder)) and inside <= txn.way.leaving
    return False


def _inside(txn: Transaction, folder: str) -> set[str]:
    return {f"{folder}/{name}" for name in os.listdir(txn.store.path(folder))}


def clear_folder(txn: Transaction, path: str) -> None:
    """Remove a folder that stands where a file must go, if only folders will be left in it."""
    if txn.way.check(path):
        for folder, _, _ in os.walk(txn.store.path(path), topdown=False):
            inside = txn.store.layout.relative(folder)
            if not txn.is_planned(inside):
                txn.plan.name(Placing(inside, None, os.lstat(folder)), Action("remove", inside))


def newest_here(vault: Vault, tracked: Tracked) -> Version | None:
    """The current version or, if that is absent on purpose, the newest that this copy has."""
    for take in reversed(tracked.versions):
        if take.purged and take is not tracked.current:
            continue
        if not vault.is_absent(take.blake3):
            return take
    return None


def is_exactly(take: Version, seen: Seen) -> bool:
    """Whether what `Survey.entry` saw is this version, in kind, content and mode."""
    return (take.kind, take.blake3) == (seen.kind, seen.digest) and has_mode(take, seen.status)


def is_as_recorded(
    survey: Survey, path: str, status: os.stat_result, take: Version, *, quick: bool = False
) -> bool:
    """Whether a tracked path with this status is that version. `quick` goes by a file's size."""
    if take.kind == kind_on_disk(status) == "file":
        return has_mode(take, status) and has_bytes(survey, path, status, take, quick=quick)
    seen = survey.entry(path) if take.kind == kind_on_disk(status) else None
    return seen is not None and is_exactly(take, seen)


def has_bytes(
    survey: Survey, path: str, status: os.stat_result, take: Version, *, quick: bool = False
) -> bool:
    """The file is read only if neither its size nor an earlier look can tell."""
    if status.st_size != take.size or quick:
        return status.st_size == take.size
    if (digest := survey.digests.get(fingerprint(status))) is None and (seen := survey.look(path)):
        digest = seen.digest
    return digest == take.blake3


def has_mode(take: Version, status: os.stat_result) -> bool:
    """Whether a file has this version's mode. Without an exact one, only the x bit counts."""
    if take.exact_mode is None:
        return take.kind == "link" or not (take.mode ^ status.st_mode) & 0o100
    return take.exact_mode == status.st_mode & 0o777


def _plan_file(txn: Transaction, tracked: Tracked, lost: set[str]) -> None:
    path, take = tracked.name, tracked.current
    if (txn.is_planned(path) and path not in txn.way.leaving) or take.blake3 in lost:
        return
    if not belongs(txn.state, path, take):
        return
    if not txn.secure(take.blake3, [object_path(take.blake3), path]):
        take = newest_here(txn.vault, tracked) or take
        if not txn.secure(take.blake3):
            raise no_good_copy(path)
    held = None if txn.way.lacks_folder(path) else txn.survey.entry(path)
    has_stale_sides = take.sides is not None and _plan_sides(txn, path, take, held)
    if held and is_exactly(take, held):
        return
    action = Action("write", path, take.blake3)
    must_wait = txn.way.check_tracked(path, take.kind)
    txn.check_readable(path)
    if held and held.kind == "folder" and must_wait:
        if path not in txn.way.leaving and all(t.kind != "folder" for t in tracked.versions[-2:]):
            raise obstructed(path)
        clear_folder(txn, path)
    elif held and take.kind == "folder" and held.kind != "folder":
        txn.remove(held)
        txn.way.leaving.add(path)  # Private files may be coming into the folder.
        must_wait = True
    if must_wait or has_stale_sides:
        # Removals come last in a plan, so the next plan makes this name.
        txn.plan.add(action)
        txn.is_partial = True
        return
    for folder, mode in zip(folders_above(path), take.folder_modes, strict=False):
        _plan_folder_mode(txn, folder, mode)
    mode, expected = _mode_for(tracked, take, held), held.status if held else None
    if held and held.kind == take.kind == "folder" and _is_being_emptied(txn, path):
        mode = take.own_mode  # It may have been closed for the sake of the files that now go.
    # A file that replaces other content is dated now, so that a build tool notices.
    mtime_ns = None if held else take.mtime_ns
    if take.kind == "link":
        if held:
            txn.rescue(held)
        target = b"-" if txn.plan.is_rehearsal else _link_target(txn, path, take)
        txn.plan.shape(Shaping(path, expected, link_to=target, mtime_ns=mtime_ns), action)
    elif take.kind == "folder" or (held and _needs_only_a_mode(take, held)):
        if not expected or expected.st_mode & 0o777 != mode:
            txn.plan.shape(Shaping(path, expected, mode, mtime_ns=mtime_ns), action)
    else:
        copy = txn.vault.copy_out(take.blake3, mode)
        if not txn.plan.is_rehearsal:
            if os.stat(copy).st_mode & 0o777 != mode:
                disk.set_mode(copy, mode)
            if mtime_ns is not None:
                disk.set_time(copy, mtime_ns)
        txn.place(path, held, copy, take.blake3)


def _plan_sides(txn: Transaction, path: str, take: Version, held: Seen | None) -> bool:
    """Store and remove the side files of another state of a database. Returns whether any goes."""
    wanted, stale = dict(take.sides or ()), []
    is_changing = held is None or held.digest != take.blake3
    for suffix in SIDES:
        side, kept = txn.survey.entry(path + suffix), txn.state.files.get(path + suffix)
        if (side and side.digest) == wanted.get(suffix):
            continue
        is_changing = True
        is_replaced = kept and not kept.deleted and kept.current.blake3 == wanted.get(suffix)
        stale += [side] if side and not is_replaced else []
    if is_changing and (index := txn.survey.entry(path + INDEX)):
        stale.append(index)
    for each in stale:
        if not txn.is_planned(each.path):
            txn.remove(each)
    return bool(stale)


def _plan_folder_mode(txn: Transaction, folder: str, mode: int) -> None:
    """A folder that is made for a file, or that was recorded as empty, gets the mode it had."""
    if folder in txn.plan.folder_modes:
        return
    txn.plan.folder_modes[folder] = mode
    was = txn.state.files.get(folder)
    held = txn.survey.entry(folder) if was and was.current.kind == "folder" else None
    if not (was and held and is_exactly(was.current, held)):
        return
    if was.current.own_mode != mode and not os.listdir(txn.store.path(folder)):
        txn.plan.shape(Shaping(folder, held.status, mode), Action("write", folder))


def _needs_only_a_mode(take: Version, held: Seen) -> bool:
    """A file with other hard links is replaced, as a change of mode would reach those too."""
    return (held.kind, held.digest, held.status.st_nlink) == ("file", take.blake3, 1)


def _link_target(txn: Transaction, path: str, take: Version) -> bytes:
    target = b"".join(map(bytes, txn.vault.chunks(take.blake3)))
    if not target or b"\0" in target:
        raise Rejected(f"{path} is recorded as a symbolic link, with a target that none can have")
    return target


def _mode_for(tracked: Tracked, take: Version, held: Seen | None) -> int:
    """A file that was made private stays so, unless the history knows of that and undoes it."""
    if not (held and held.digest and held.kind == take.kind):
        return take.own_mode
    is_known = any(t.exact_mode is not None and is_exactly(t, held) for t in tracked.versions)
    is_exact = is_known and take.exact_mode is not None
    return take.own_mode if is_exact else narrowed(take.own_mode, held.status.st_mode)


def _plan_logs(
    txn: Transaction, work: Work, attempt: Callable[[], AbstractContextManager[None]]
) -> None:
    seals = seals_in_force(txn.history.events()) if work.logs else {}
    for path, (length, chain) in work.logs.items():
        with attempt():
            if not txn.is_planned(path):
                log_repair.bring_pulled(txn, path, seals.get(path, []), length, chain)
    for path in work.damaged_logs:
        with attempt():
            if not txn.is_planned(path):
                log_repair.mend(txn, path)
    for seal in work.appends:
        with attempt():
            log_append.finish_append(txn, seal)


def _plan_erasure(txn: Transaction, digest: str) -> None:
    """Remove an object that serves no slot, and the vault's copy of what nothing names."""
    blob = txn.state.objects.get(digest)
    if not (blob and blob.slot) and (held := txn.survey.look(object_path(digest))):
        txn.remove(held)
    if blob is None:
        if held := txn.vault.in_the_way(digest):
            txn.rescue(held)
        txn.vault.erase(digest)


def _attempts(
    on_trouble: Callable[[CasError], None] | None,
) -> Callable[[], AbstractContextManager[None]]:
    return partial(_reported, on_trouble) if on_trouble else nullcontext


@contextmanager
def _reported(on_trouble: Callable[[CasError], None]) -> Iterator[None]:
    try:
        yield
    except (Rejected, Damaged) as error:
        on_trouble(error)
