"""Applying the plan that verify prints."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ..model.errors import Damaged, Rejected
from ..model.records import Repaired, Rescued
from ..store import disk, files, history, local_facts, scaffold, staging
from ..store.handle import Progress, Store
from ..store.layout import JOURNALS, OBJECTS, STORE, VAULT
from . import config_file, log_repair
from .findings import REPAIR, SNAPSHOT, Fault, Finding
from .rules import Rules
from .seals import events_of
from .settle import settle
from .tracked import newest_here, put_back
from .transaction import Transaction
from .verify import content_faults, verify
from .writer import Writer, transaction

_REBUILDING = f"{VAULT}/rebuilding"


class Repair(Struct, frozen=True):
    ok: bool
    mended: list[Finding]  # With dry_run, what would be.
    rescued: list[Rescued]
    remaining: list[Finding]
    swept: list[str]  # What dead writers left in tmp/.
    dry_run: bool = False


def repair(store: Store, *, dry_run: bool = False, progress: Progress | None = None) -> Repair:
    writer = Writer(store, mends=True)
    root = store.root
    before = verify(store, survey=writer.survey, progress=progress)
    problems = before.verdict().problems
    if before.state is None and problems[0].path == STORE:
        raise history.no_store(root)
    wanted = [f.finding for f in before.faults if _is_for_repair(f)]
    if dry_run:
        stuck = [finding for finding in problems if finding not in wanted or finding.kind == "lost"]
        plan = [finding for finding in wanted if finding.kind != "lost"]
        return Repair(not stuck, plan, [], stuck, staging.sweep(root, dry_run=True), dry_run=True)
    vault_alone = before.state is not None and _mark_if_vault_alone(store)
    rescued: list[Rescued] = []
    with writer:
        swept = staging.sweep(root)
        again = True
        to_record = problems
        while again:
            with writer.transaction("repair") as txn:
                again = _plan(txn, to_record, vault_alone)
            rescued += [event for event in txn.events if isinstance(event, Rescued)]
            to_record = []
    if vault_alone:
        with suppress(FileNotFoundError):
            disk.remove(store.path(_REBUILDING))
    after = verify(store, survey=writer.survey)
    left = {(fault.finding.kind, fault.finding.path) for fault in after.faults}
    mended = [_as_mended(each) for each in wanted if (each.kind, each.path) not in left]
    if writer.loss:
        mended.append(Finding("journal", JOURNALS[1], writer.loss, None))
    remaining = after.verdict().problems
    return Repair(not remaining, mended, rescued, remaining, swept)


def _is_for_repair(fault: Fault) -> bool:
    """Other faults wait for a snapshot, or for something that the user must do first."""
    fix = (fault.finding.fix or "").removeprefix("correct it, or ")
    return bool(fault.slot or fault.mend) or (fix.startswith(REPAIR) and "--accept" not in fix)


def accept(store: Store, path: str, reason: str) -> None:
    if not reason.strip():
        raise Rejected("accepting a rewritten log needs a reason")
    with transaction(store, "accept") as txn:
        log_repair.accept(txn, path, reason)


def _mark_if_vault_alone(store: Store) -> bool:
    """The first steps of a repair remove the signs, so one that is killed must leave a mark."""
    if not any(os.path.exists(store.path(path)) for path in (JOURNALS[1], OBJECTS)):
        with suppress(FileExistsError):
            disk.write_new(store.path(_REBUILDING), [])
        disk.sync(store.path(VAULT))
    return os.path.exists(store.path(_REBUILDING))


def _plan(txn: Transaction, found_before: list[Finding], vault_alone: bool) -> bool:
    """Returns whether lost bytes came back, whose names need another pass."""
    scaffold.build(txn.store.root, txn.staging)
    if txn.config_error:
        config_file.put_back(txn)
    events = [*events_of(history.read_commits(txn.store.root)), *txn.events]
    _, faults = content_faults(txn.history, txn.survey, events)
    # Taking the lock has mended the journals, the manifest and unfinished work already.
    still = {(fault.finding.kind, fault.finding.path) for fault in faults}
    done = [each for each in found_before if (each.kind, each.path) not in still]
    by_slot: dict[str, list[Fault]] = {}
    for fault in faults:
        if fault.slot:
            by_slot.setdefault(fault.slot, []).append(fault)
        elif fault.mend and _attempt(txn, partial(fault.mend, txn)):
            done.append(fault.finding)
    for name, group in by_slot.items():
        digests = {fault.digest or "" for fault in group}
        _attempt(txn, partial(settle, txn, txn.state.slots[name], digests, relink=True))
        done += [fault.finding for fault in group if fault.finding.path in txn.plan.targets]
    if vault_alone:
        _put_back_tracked(txn)
    for finding in map(_as_mended, done):
        txn.emit(Repaired(finding.kind, finding.path, finding.detail))
    return any(finding.kind == "lost" and ("lost", finding.path) in still for finding in done)


def _as_mended(finding: Finding) -> Finding:
    """Without the advice on what to do instead, for which it is too late."""
    return replace(finding, detail=finding.detail.partition(f"; `{SNAPSHOT}`")[0])


def _put_back_tracked(txn: Transaction) -> None:
    """With the rest of the store gone too, an absent file is a loss, not a deletion."""
    rules, withheld = Rules(txn.settings), local_facts.load(txn.store.root).withheld
    for path, tracked in txn.state.files.items():
        absent = path not in txn.plan.targets and files.status_of(txn.store.path(path)) is None
        if absent and not (tracked.deleted or rules.ignores(path)):
            take = newest_here(txn.store.root, tracked, withheld) or tracked.current
            _attempt(txn, partial(put_back, txn, path, take))


def _attempt(txn: Transaction, mend: Callable[[], object]) -> bool:
    """One fault that cannot be mended must not stop the others."""
    try:
        return mend() is not False
    except (Rejected, Damaged) as error:
        txn.store.warn(str(error))
        return False
