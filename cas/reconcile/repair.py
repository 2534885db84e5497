"""Mending what verify finds. A dry run plans in the same way, and stops before any write."""

import os
from contextlib import suppress
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.errors import Rejected
from ..model.records import Repaired, Rescued
from ..store import disk, history, staging
from ..store.handle import Progress, Store
from ..store.layout import JOURNAL, STORE, object_path
from ..store.plan import Action
from . import comeback, log_repair
from .converge import Work, converge
from .findings import OR_ON_PURPOSE, OR_SNAPSHOT, REPAIR, Fault, Finding
from .outside_takes import catch_up
from .private_checks import is_of_private, mend_private
from .rules import Rules
from .step_checks import mend_steps
from .transaction import Transaction
from .verify import content_faults, verify
from .writer import Writer, transaction


class Repair(Struct, frozen=True):
    ok: bool
    mended: list[Finding]  # With dry_run, what would be.
    rescued: list[Rescued]
    remaining: list[Finding]
    swept: list[str]  # What dead writers left in tmp/.
    dry_run: bool = False
    actions: list[Action] = []  # Each change to the disk.


def repair(
    store: Store,
    *,
    dry_run: bool = False,
    only_losses: bool = False,
    progress: Progress | None = None,
) -> Repair:
    """With `only_losses`, for a repair that nobody asked for, edited files stay as they are."""
    back = comeback.plan(store.root) if dry_run else comeback.carry_out(store)
    if back and dry_run:  # The rest can be planned only once the vault has these files.
        return Repair(True, [back.finding(store.root)], [], [], [], dry_run, back.actions)
    writer = Writer(store, mends=True, rehearses=dry_run)
    writer.mends_logs = not only_losses
    before = verify(store, survey=writer.survey, progress=progress)
    problems = before.verdict().problems
    if before.state is None and problems[0].path == STORE:
        raise history.no_store(store.root)
    has_history = before.state is not None or bool(back and back.is_whole)
    before.state = None  # Each look folds the history anew, and a long one takes much memory.
    vault_alone = has_history and _is_vault_alone(store, mark=not dry_run)
    # One finding says that the whole store was gone, so its parts need none of their own.
    parts = (each.finding.path for each in before.faults) if back and back.is_whole else ()
    implied = {p for p in parts if p.startswith(f"{STORE}/") and not os.path.lexists(store.path(p))}
    with writer:
        swept = staging.sweep(store.root, dry_run=dry_run)
        with writer.transaction(operations.REPAIR) as txn:
            unmended = _plan(txn, problems, vault_alone, only_losses)
    txn.opened_private = None  # The two refer to each other, which would keep their state alive.
    del txn
    if vault_alone and not dry_run:
        disk.remove_if_there(comeback.rebuilding(store))
    if not dry_run:
        unmended = [fault.finding for fault in verify(store, survey=writer.survey).faults]
    left = {(finding.kind, finding.path) for finding in unmended}
    wanted = (fault.finding for fault in before.faults if _is_for_repair(fault))
    mended = [_as_mended(each) for each in wanted if (each.kind, each.path) not in left]
    if back:
        mended = [back.finding(store.root), *(each for each in mended if each.path not in implied)]
    if writer.loss:
        mended.append(Finding("journal", JOURNAL, writer.loss, None))
    remaining = [finding for finding in unmended if finding.is_problem]
    rescued = [event for event in writer.events if isinstance(event, Rescued)]
    actions = list(dict.fromkeys([*(back.actions if back else ()), *writer.actions]))
    return Repair(not remaining, mended, rescued, remaining, swept, dry_run, actions)


def accept(store: Store, path: str, reason: str) -> None:
    if not reason.strip():
        raise Rejected("accepting a rewritten log needs a reason")
    with transaction(store, operations.ACCEPT) as txn:
        log_repair.accept(txn, path, reason)


def _plan(
    txn: Transaction, found_before: list[Finding], vault_alone: bool, only_losses: bool
) -> list[Finding]:
    """Plan for every fault that is still there, and return the findings that it leaves."""
    _, faults = content_faults(txn.history, txn.survey, chain(txn.history.events(), txn.events))
    if txn.plan.is_rehearsal:  # The disk still shows what the earlier steps would have mended.
        faults = [fault for fault in faults if not _is_settled(txn, fault)]
    work = Work(config=txn.config_error is not None)
    for fault in faults:
        if only_losses and not _is_a_loss(fault.finding):
            continue
        if fault.unrecorded:
            slot = txn.state.slots[fault.unrecorded]
            with suppress(Rejected):  # It stays a finding.
                touched = catch_up(txn, slot.name, slot.stem, slot.current.ext)
                work.add(Work(slots={slot.name: touched}))
        if fault.work:
            work.add(fault.work)
    if vault_alone:
        work.files += _absent_files(txn)
    converge(txn, work, lambda error: txn.store.warn(str(error)))
    mend_private(txn, brings_back=vault_alone)
    mend_steps(txn)
    # Taking the lock has mended the journals, the manifest and unfinished work already.
    still = {(fault.finding.kind, fault.finding.path) for fault in faults}
    done = [each for each in found_before if (each.kind, each.path) not in still]
    done += (fault.finding for fault in faults if _is_dealt_with(txn, fault))
    for finding in map(_as_mended, done):
        if not is_of_private(txn, finding):  # The journal is pushed, and says nothing of those.
            txn.emit(Repaired(finding.kind, finding.path, finding.detail))
    return [fault.finding for fault in faults if not _is_dealt_with(txn, fault)]


def _is_settled(txn: Transaction, fault: Fault) -> bool:
    """Whether a planned step mends it. Replacing an object also ends a link that was wrong."""
    paths = [fault.finding.path]
    if fault.work and fault.finding.kind == "unlinked":
        paths += (object_path(each) for digests in fault.work.slots.values() for each in digests)
    return any(map(txn.is_planned, paths))


def _is_dealt_with(txn: Transaction, fault: Fault) -> bool:
    if fault.work and (fault.work.stored or fault.work.stored_seals):
        digests = (*fault.work.stored, *(seal.blake3 for seal in fault.work.stored_seals))
        return all(map(txn.vault.is_sound, digests))
    return bool(fault.unrecorded or (fault.work and _is_settled(txn, fault)))


def _is_for_repair(fault: Fault) -> bool:
    """Other faults wait for a snapshot, or for something that the user must do first."""
    return fault.work is not None or REPAIR in (fault.finding.fix or "")


def _as_mended(finding: Finding) -> Finding:
    """Without the advice on what to do instead, for which it is too late."""
    detail = finding.detail.partition(OR_SNAPSHOT)[0].partition(OR_ON_PURPOSE)[0]
    return replace(finding, detail=detail)


def _is_vault_alone(store: Store, *, mark: bool) -> bool:
    """Whether all of the store but its vault was lost, now or before a repair that was killed."""
    layout = store.layout
    if os.path.exists(layout.journals[1]) or os.path.exists(layout.objects):
        return os.path.exists(comeback.rebuilding(store))
    if mark:
        comeback.mark_rebuilding(store)
    return True


def _is_a_loss(finding: Finding) -> bool:
    return finding.kind in ("missing", "unlinked") or finding.path.startswith(STORE)


def _absent_files(txn: Transaction) -> list[str]:
    """The tracked files to bring back. With the store gone too, their absence is no deletion."""
    rules = Rules(txn.settings)
    kept = (path for path, tracked in txn.state.files.items() if not tracked.deleted)
    return [path for path in kept if txn.survey.status(path) is None and not rules.ignores(path)]
