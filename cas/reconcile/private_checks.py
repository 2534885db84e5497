"""What `verify` checks of the private files that this copy has, and what `repair` mends."""

import shlex
from collections.abc import Iterable, Iterator

from ..model.errors import CasError
from ..model.refs import label
from ..model.state import State, Tracked
from ..store.plan import Action
from ..store.private import PrivateHistory, can_be_kept
from ..store.survey import Survey
from .converge import Work, converge, is_exactly
from .findings import REPAIR, SNAPSHOT, Fault, Finding
from .private import is_private
from .rules import Rules
from .transaction import Transaction

_JOURNAL = "(private history)"


def private_faults(
    root: str, state: State, rules: Rules, found: Iterable[str], *, quick: bool
) -> Iterator[Fault]:
    """`found` are the paths on disk that have a secret's name. No finding gives a digest."""
    past, survey = PrivateHistory(root), Survey(root)
    vault, kept = past.vault(), past.state.files
    if past.is_damaged:
        detail = "a record is damaged, so a private file may lack one of its versions"
        yield Fault(Finding("journal", _JOURNAL, detail, REPAIR), Work())
    for path, tracked in kept.items():
        for take in tracked.versions:
            size = vault.size_of(take.blake3)
            if take.purged or (size == take.size and (quick or vault.is_sound(take.blake3))):
                continue
            name = label(tracked, take)
            if (seen := survey.entry(path)) and seen.digest == take.blake3:
                detail = f"the private copy of {name} is damaged; the working file is good"
                yield Fault(Finding("corrupt", path, detail, REPAIR), Work())
            else:
                fix = f"ralph-cas purge {shlex.quote(name)}"
                yield Fault(Finding("lost", path, f"no good copy of {name} is left here", fix))
    live = (path for path, tracked in kept.items() if not tracked.deleted)
    for path in sorted({*live, *found}) if can_be_kept(root) else ():
        if is_private(state, rules, path) and (note := _change(survey, path, kept.get(path))):
            yield Fault(note)


def _change(survey: Survey, path: str, tracked: Tracked | None) -> Finding | None:
    if tracked is None or tracked.deleted:
        return Finding("untracked", path, "is not stored yet", SNAPSHOT)
    seen = survey.entry(path)
    if reason := survey.unreadable.get(path):
        return Finding("unstored", path, f"cannot be read: {reason}", "make it readable")
    if seen is None:
        detail = "was deleted; `ralph-cas restore` would bring it back"
        return Finding("changed", path, detail, SNAPSHOT)
    if not is_exactly(tracked.current, seen):
        return Finding("changed", path, f"differs from v{tracked.current.version}", SNAPSHOT)
    return None


def is_of_private(txn: Transaction, finding: Finding) -> bool:
    return finding.path == _JOURNAL or finding.path in txn.private.state.files


def mend_private(txn: Transaction, *, brings_back: bool) -> None:
    """With `brings_back`, an absent file is a loss and not a deletion."""
    private = txn.private
    if private.past.is_damaged:
        txn.plan.add(Action("rewrite", _JOURNAL))
        if not txn.plan.is_rehearsal:
            private.past.drop_damaged_records()
    for path, tracked in private.state.files.items():
        digests = {take.blake3 for take in tracked.versions if not take.purged}
        if any(not private.vault.is_sound(d) and private.secure(d, [path]) for d in digests):
            txn.plan.add(Action("store", path))

    def warn(error: CasError) -> None:
        txn.store.warn(str(error))

    if brings_back:
        paths = (tracked.name for tracked in private.live_files())
        converge(private, Work(files=[p for p in paths if txn.survey.status(p) is None]), warn)
