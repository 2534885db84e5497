"""What a snapshot records, under the lock, of the files that it has read."""

from collections.abc import Container, Iterator
from functools import cache

from ..model import clashes
from ..model.errors import Rejected
from ..model.names import split_name
from ..model.records import FileDeleted
from ..model.refs import slot_of_path
from ..model.state import State
from ..reconcile.converge import newest_here
from ..reconcile.found import is_left_behind
from ..reconcile.intake import listed_files, record_slots
from ..reconcile.tracked import record_file
from ..reconcile.transaction import Transaction
from ..store import files, local_facts
from ..store.survey import Seen
from . import known_files
from .scan import Scan, recorded_digests

NOT_RECORDED = "cannot be recorded"


def skip_clashing(txn: Transaction, found: Scan) -> None:
    """Take out of the scan each file that is in the way of one that must be able to come back."""
    if not found.absent:
        return
    recorded = recorded_digests(txn.state)
    for group in (found.slots, found.tracked, found.logs):
        for path in sorted(group.keys() - recorded.keys()):
            if clash := _clash(txn.state, found, path):
                found.skipped.append((path, f"{NOT_RECORDED}: {clash}"))
                del group[path]


def _clash(state: State, found: Scan, path: str) -> str | None:
    wanted = clashes.Holder("tracked", path, path)
    for rival in clashes.rivals(state, wanted):
        if rival.path != path and (rival.kind != "tracked" or _is_required(found, rival.path)):
            return clashes.describe(wanted, rival)
    return None


def record_files(txn: Transaction, found: Scan, seen: dict[str, Seen], began: int) -> list[str]:
    """Returns the slots' names that must wait, since more takes came after the scan."""
    recorded = recorded_digests(txn.state)
    listed = listed_files(txn.store.root, txn.state)
    stems: dict[str, list[Seen]] = {}
    for path in sorted(found.slots.keys() & seen.keys()):
        if path in recorded or path in listed or not is_left_behind(txn.state, seen[path]):
            stems.setdefault(split_name(path)[0], []).append(seen[path])
    changed: list[Seen] = []
    waiting: list[Seen] = []
    archives_in = cache(txn.survey.archives_in)
    for stem, family in sorted(stems.items()):
        if _is_ready(family, recorded, listed):
            folder, slash, base = stem.rpartition("/")
            names = archives_in(folder).get(base)
            is_late = names and _any_came_later(txn, found, folder + slash, names, began)
            (waiting if is_late else changed).extend(family)

    def skip(path: str, error: Rejected) -> None:
        found.skipped.append((path, f"{NOT_RECORDED}: {error}"))

    record_slots(txn, changed, listed, hands_off=True, skip=skip)
    for each in changed:
        if each.digest not in txn.state.objects:  # Other bytes under a .vN name.
            txn.rescue(each)
    for path in found.tracked:
        if path in seen and seen[path].digest:
            record_file(txn, seen[path])
    return [each.path for each in waiting]


def _is_ready(family: list[Seen], recorded: dict[str, str], listed: Container[str]) -> bool:
    """Whether some of one stem's files are new, and none is still being written."""
    is_new = False
    for each in family:
        if not each.digest:
            return False
        is_new = is_new or each.digest != recorded.get(each.path) or each.path in listed
    return is_new


def _any_came_later(
    txn: Transaction, found: Scan, prefix: str, names: list[str], began: int
) -> bool:
    paths = (prefix + name for name in names)
    unscanned = (txn.survey.status(p) for p in paths if p not in found.slots)
    return any(status and not known_files.is_settled(status, began) for status in unscanned)


def is_being_rewritten(txn: Transaction, path: str, settle_s: float) -> bool:
    """Some tools add a line by writing the whole log again, so it is short for a moment."""
    log, location = txn.state.summary.logs.get(path), txn.store.path(path)
    status = files.status_of(location)
    is_short = bool(log and status and status.st_size < log.length)
    return is_short and known_files.is_being_written(location, settle_s)


def record_absences(txn: Transaction, found: Scan) -> None:
    """A tracked file's deletion is history, unless the file is required."""
    for path in _still_absent(txn, found):
        tracked = txn.state.files.get(path)
        if tracked and not (tracked.deleted or _is_required(found, path)):
            txn.emit(FileDeleted(path))


def missing_paths(txn: Transaction, found: Scan) -> list[str]:
    """The absences that are problems: those of slots' names, logs and required files."""
    state = txn.state
    return [
        path
        for path in _still_absent(txn, found)
        if _is_slots_name(state, path)
        or path in state.summary.logs
        or (path in state.files and _is_required(found, path))
    ]


def _still_absent(txn: Transaction, found: Scan) -> Iterator[str]:
    withheld = local_facts.load(txn.store.root).withheld if found.absent else set()
    for path in found.absent:
        if files.is_file(txn.survey.status(path)) or path in txn.survey.unreadable:
            continue
        slot = slot_of_path(txn.state, path) if withheld else None
        if slot and any(path == name and t.blake3 in withheld for name, t in slot.names()):
            continue
        tracked = txn.state.files.get(path)
        if not tracked or newest_here(txn.vault, tracked, withheld):  # Else it never came.
            yield path


def _is_required(found: Scan, path: str) -> bool:
    rule = found.rules.classify(path)
    return rule is not None and rule.required


def _is_slots_name(state: State, path: str) -> bool:
    slot = slot_of_path(state, path)
    return slot is not None and any(path == name for name, _ in slot.names())
