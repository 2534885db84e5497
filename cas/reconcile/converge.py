"""The planner: the steps that bring files in line with what the state calls for.

Every command that writes working files says what to look at, as `Work`, and `converge` compares
that part of the disk with the state. It plans nothing for what is right already, so the same work
can be planned again after a crash.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from msgspec import Struct

from ..model.errors import CasError, Damaged, Rejected
from ..model.modes import narrowed
from ..model.records import Purged, Sealed, Version
from ..model.state import Slot, State, Tracked
from ..model.wanted import former_names
from ..store import files, local_facts
from ..store.layout import object_path
from ..store.plan import Action, Step
from ..store.survey import Seen
from ..store.vault import Vault, no_good_copy
from . import config_file, log_append, log_repair
from .links import plan_slot
from .seals import seals_in_force
from .transaction import Transaction


class Work(Struct, kw_only=True, omit_defaults=True):
    """The part of a project to bring in line with the state."""

    # Files that the state no longer calls for.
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
    for path in work.files:
        with attempt():
            _plan_file(txn, state.files[path], lost)
    _plan_logs(txn, work, attempt)
    plan_removals(txn, work, on_trouble)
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
    doomed: dict[str, set[str] | None] = dict.fromkeys((*work.deleted, *work.cleared))
    for path, digest in work.leftovers:
        if (digests := doomed.setdefault(path, set())) is not None:
            digests.add(digest)
    cleared = set(work.cleared)
    for path, digests in doomed.items():
        with attempt():
            if txn.is_planned(path) or (held := txn.survey.look(path)) is None:
                continue
            if digests is not None:
                goes = held.digest in digests
            else:
                is_known = held.digest in txn.state.objects or held.digest in txn.purged
                goes = (
                    path in cleared
                    or is_known
                    or bool(held.digest and txn.vault.is_sound(held.digest))
                )
            if goes:
                txn.way.check_name(path)
                txn.remove(held)


def plan_empty_folder(txn: Transaction, path: str) -> None:
    """Remove a folder that stands where a file must go, if only folders will be left in it."""
    if txn.way.check(path):
        for folder, _, _ in os.walk(txn.store.path(path), topdown=False):
            inside = txn.store.layout.relative(folder)
            txn.plan.name(Step(inside, None, os.lstat(folder)), Action("remove", inside))


def newest_here(vault: Vault, tracked: Tracked, withheld: set[str]) -> Version | None:
    """The current version or, if no remote sent that secret, the newest that this copy has."""
    for take in reversed(tracked.versions):
        if take.purged and take is not tracked.current:
            continue
        if take.blake3 not in withheld or vault.has(take.blake3):
            return take
    return None


def is_same(take: Version, digest: str, mode: int) -> bool:
    """Whether a file is this version. Of its mode, only the executable bit counts."""
    return take.blake3 == digest and not (take.mode ^ mode) & 0o100


def _plan_file(txn: Transaction, tracked: Tracked, lost: set[str]) -> None:
    path, take = tracked.name, tracked.current
    if txn.is_planned(path) or take.blake3 in lost:
        return
    if not txn.secure(take.blake3, [object_path(take.blake3), path]):
        take = newest_here(txn.vault, tracked, local_facts.load(txn.store.root).withheld) or take
        if not txn.secure(take.blake3):
            raise no_good_copy(path)
    held = txn.survey.look(path)
    if not (held and is_same(take, held.digest, held.status.st_mode)):
        txn.place(path, held, txn.vault.copy_out(take.blake3, _mode_for(take, held)), take.blake3)


def _mode_for(take: Version, held: Seen | None) -> int:
    """A file that was made private stays so, whichever version goes into it."""
    return narrowed(take.mode, held.status.st_mode) if held and held.digest else take.mode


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
    @contextmanager
    def reported() -> Iterator[None]:
        try:
            yield
        except (Rejected, Damaged) as error:
            assert on_trouble
            on_trouble(error)

    return reported if on_trouble else nullcontext
