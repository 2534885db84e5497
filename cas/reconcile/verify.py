"""Checking a project. Nothing here changes the disk."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ..model import redactions
from ..model.chain import decode_records
from ..model.errors import Rejected
from ..model.fold import apply, fold
from ..model.records import (
    Added,
    Archived,
    Commit,
    Event,
    FileChanged,
    Moved,
    Noted,
    Purged,
    Redacted,
)
from ..model.state import Log, State
from ..store import files, git, journal, lock, pending, scaffold, shelter
from ..store.handle import Progress, Store
from ..store.history import History, LastSeen, events_of
from ..store.layout import CONFIG, JOURNAL, MANIFEST, STORE
from ..store.survey import Survey
from ..store.vault import Vault
from . import config_file, trust
from .checkout import Checkout
from .compare import Comparison, log_faults
from .findings import REPAIR, SNAPSHOT, Checked, Fault, Finding, Verdict
from .manifest_file import ManifestFile, table
from .obstacles import Obstacle, Way, is_folder, obstructed, unreadable
from .redaction import misstated_logs
from .seals import is_intact, seals_in_force
from .step_checks import step_faults

_FROM_ANOTHER_COPY = "clone the project again, from a remote that has the true record"
_OF_VERSIONS = (Added, Archived, FileChanged)
_GET_AGAIN = "get the file again from where this copy came from"


class Inspection(Struct):
    head: str | None
    checked: Checked
    faults: list[Fault]
    state: State | None = None
    events: list[Event] = []  # All but those that add or name versions.

    def verdict(self, *, strict: bool = False, quick: bool = False) -> Verdict:
        findings = [fault.finding for fault in self.faults]
        problems = [each for each in findings if each.is_problem]
        notes = [each for each in findings if not each.is_problem]
        ok = not (problems or (strict and notes))
        return Verdict(ok, self.head, self.checked, problems, notes, quick)


def verify(
    store: Store,
    *,
    quick: bool = False,
    against: str | None = None,
    progress: Progress | None = None,
    survey: Survey | None = None,
) -> Inspection:
    if against is not None and not re.fullmatch("[0-9a-fA-F]{12,64}", against):
        raise Rejected(f"'{against}' is not a head: give 12 to 64 hex digits")
    survey = survey or Survey(store.root)
    before = _activity(store.root)
    found = inspect(survey, quick=quick, against=against, progress=progress)
    # What looks wrong may be a writer's work in hand. Look again with writers kept out; files
    # that have not changed are not read twice.
    if found.faults and (not found.verdict().ok or before != _activity(store.root) or before[0]):
        with lock.shared(store):
            found = inspect(survey, quick=quick, against=against)
    return found


def inspect(
    survey: Survey,
    *,
    quick: bool = False,
    against: str | None = None,
    progress: Progress | None = None,
) -> Inspection:
    root = survey.root
    scan = journal.scan(root)
    events: list[Event] = []
    state = fold(_noting(decode_records(scan.data), events))
    past = History(root, state, len(scan.data), LastSeen(), scan=scan)
    manifest = ManifestFile(root, past.state)
    unfinished = next((at for at in pending.offsets(root) if at <= past.length), None)
    doubt = trust.doubt(root, past, manifest)
    faults = [Fault(each) for each in _journal(scan, doubt, unfinished is not None)]
    if past.state.summary.started is None:
        detail = "there is no store here, so nothing is protected"
        gone = shelter.advice(root)
        fix = REPAIR if gone else "ralph-cas adopt"
        nothing = Fault(Finding("journal", STORE, gone or detail, fix))
        return Inspection(None, Checked(0, 0), faults if doubt else [nothing])
    if against and not any(h.startswith(against.lower()) for h, _ in decode_records(scan.data)):
        faults.append(Fault(_absent_head(against, events)))
    if scan.whole and (forged := redactions.fault_in(scan.data)):
        faults.append(Fault(Finding("journal", JOURNAL, forged, _FROM_ANOTHER_COPY)))
    for path in misstated_logs(state, events, Vault(survey).sound_chunks) if not quick else ():
        detail = f"a redaction gives {path} a hash that its sealed lines do not have"
        faults.append(Fault(Finding("journal", JOURNAL, detail, _FROM_ANOTHER_COPY)))
    interrupted = []
    if unfinished is not None and unfinished < past.length:
        start = scan.data.rfind(b"\n", 0, unfinished) + 1
        interrupted = list(events_of(decode_records(scan.data[start:])))
    scan.data = b""  # It is as large as the history, and what follows needs the memory.
    rest = [
        *_store_files(root, past),
        *step_faults(root),
        *([] if doubt else _manifest(root, past, manifest)),
    ]
    if not (doubt or manifest.own_head) and (keys := manifest.foreign_keys()):
        apply(past.state, keys, "")  # As a writer would: an entry may vouch for a new take.
    del manifest
    checked, content = content_faults(past, survey, events, quick, progress)
    rest += content
    if doubt:  # Names that are ahead of the journal follow from that.
        rest = [fault for fault in rest if fault.finding.kind in ("corrupt", "lost")]
    elif interrupted:
        rest = _without_unfinished(rest, interrupted, lagging=bool(scan.found))
    return Inspection(past.state.summary.head, checked, faults + rest, past.state, events)


def _noting(
    commits: Iterable[tuple[str, Commit]], events: list[Event]
) -> Iterator[tuple[str, Commit]]:
    """Pass the commits on, and add to `events` those that say more than the state will."""
    for head, commit in commits:
        events += (each for each in commit.events if not isinstance(each, _OF_VERSIONS))
        yield head, commit


def content_faults(
    past: History,
    survey: Survey,
    events: Iterable[Event],
    quick: bool = False,
    progress: Progress | None = None,
) -> tuple[Checked, list[Fault]]:
    """The faults of names, stored copies and logs."""
    seals = seals_in_force(events)
    comparison = Comparison(past.state, survey, quick=quick, progress=progress)
    faults = list(comparison.faults(seals))
    faults += log_faults(past.state, survey, seals, quick=quick)
    way = Way(survey.root)
    faults = _after_a_switch(Checkout(survey.root), past.state, faults)
    faults = [_with_obstacle(way, fault, past.state) for fault in faults]
    for path, reason in survey.unreadable.items():
        fix = f"{unreadable(path, reason).remedy}, with the folders above it"
        kind = "unstored" if path in past.state.files else "unreadable"
        faults.append(Fault(Finding(kind, path, f"cannot be read: {reason}", fix)))
    logs = past.state.summary.logs.values()
    files_, bytes_ = comparison.checked.files, comparison.checked.bytes
    return Checked(files_ + len(logs), bytes_ + sum(log.length for log in logs)), faults


def _after_a_switch(checkout: Checkout, state: State, faults: list[Fault]) -> list[Fault]:
    """The store has one history for all branches, so a file that git switched is only a note."""
    kinds = ("missing", "edited", "log-truncated", "log-edited", "log-reordered")
    switched = checkout.switched(f.finding.path for f in faults if f.finding.kind in kinds)
    logs = state.summary.logs
    switched -= {p for p in switched & logs.keys() if not checkout.has_switched_log(p, logs[p])}
    detail = "is as git has it on this branch"
    return [
        Fault(Finding("changed", path, detail, None))
        if (path := fault.finding.path) in switched and fault.finding.kind in kinds
        else fault
        for fault in faults
    ]


def _with_obstacle(way: Way, fault: Fault, state: State) -> Fault:
    """Where the planner would refuse the path, the user must act before a repair can."""
    finding = fault.finding
    if finding.fix != REPAIR:
        return fault
    try:
        if fault.work and finding.path in fault.work.files:
            way.check_tracked(finding.path, state.files[finding.path].current.kind)
        elif not finding.path.startswith(f"{STORE}/"):
            way.check(finding.path)
        if is_folder(way.root, finding.path) and finding.path != f"{STORE}/vault":
            raise obstructed(finding.path)
    except Obstacle as obstacle:
        return Fault(replace(finding, fix=f"{obstacle.remedy}, then {REPAIR}"))
    return fault


def _activity(root: str) -> tuple[list[int], object]:
    return pending.offsets(root), files.fingerprint_of(f"{root}/{JOURNAL}")


def _journal(scan: journal.Scan, doubt: str | None, interrupted: bool) -> Iterator[Finding]:
    if doubt:
        fix = f"ralph-cas pull if there is a remote; else {REPAIR}"
        yield Finding("journal", JOURNAL, doubt, fix)
        return
    for path, data in scan.found.items():
        if not (interrupted and scan.is_behind(path)):
            what = "is missing" if data is None else "is cut short or damaged"
            yield Finding("journal", path, f"{what}; the history is still whole", REPAIR)


def _absent_head(head: str, events: Iterable[Event]) -> Finding:
    """The finding for a head that the history lacks.

    A join lists the heads that it replaced. No hash proves that list, so it changes the wording,
    and the finding stays a problem.
    """
    joins = (each.data for each in events if isinstance(each, Noted) and each.subject == "join")
    lists = (heads for join in joins if isinstance(heads := join.get("replaced"), list))
    if any(str(each).startswith(head.lower()) for heads in lists for each in heads):
        detail = f"records that `pull --join` replayed {head} under a new hash, so it is not proved"
        return Finding("journal", JOURNAL, detail, "note the present head in its place")
    detail = f"history does not contain {head}: it was set back or rewritten"
    return Finding("journal", JOURNAL, detail, "ralph-cas pull")


def _store_files(root: str, past: History) -> Iterator[Fault]:
    for path in scaffold.faults(root):
        yield Fault(Finding("corrupt", path, "this file, which keeps git away, is wrong", REPAIR))
    try:
        if files.status_of(f"{root}/{CONFIG}") is None:
            yield Fault(Finding("missing", CONFIG, "the config is gone", REPAIR))
        elif change := config_file.edited(root, past.state):
            past.state.summary.config = change
            yield Fault(Finding("changed", CONFIG, "was edited", SNAPSHOT))
    except Rejected as error:
        detail = str(error).removeprefix(f"{CONFIG}: ")
        yield Fault(Finding("corrupt", CONFIG, detail, f"correct it, or {REPAIR}"))


def _manifest(root: str, past: History, file: ManifestFile) -> Iterator[Fault]:
    state = past.state
    if state.summary.mark is None or file.is_as_rendered():
        return
    if (cause := file.contradiction()) and _lags_for_git(root, file, state):
        yield Fault(Finding("changed", MANIFEST, "lags behind the journal", SNAPSHOT))
    elif cause:
        yield Fault(Finding("manifest", MANIFEST, cause, REPAIR))
    elif file.foreign_keys():
        yield Fault(Finding("changed", MANIFEST, "another tool wrote to it", SNAPSHOT))
    elif not (file.own_head or state.summary.absolute_paths):
        yield Fault(Finding("changed", MANIFEST, "was saved by another program", SNAPSHOT))


def _lags_for_git(root: str, file: ManifestFile, state: State) -> bool:
    """Unattended capture does not rewrite it in git, and each branch has its own."""
    is_older = file.head and state.summary.mark and file.head != state.summary.mark.head
    return bool(is_older and git.top_of(root)) or Checkout(root).is_as_committed(MANIFEST)


def _without_unfinished(faults: list[Fault], events: list[Event], *, lagging: bool) -> list[Fault]:
    """One finding in place of all that the interrupted commit explains."""
    slots = {getattr(event, "slot", None) for event in events} - {None}
    slots.update(event.name for event in events if isinstance(event, Moved))
    paths = {MANIFEST, CONFIG, *(getattr(event, "path", None) for event in events)}
    paths.update(path for event in events if isinstance(event, Redacted) for path in event.logs)

    def is_explained(fault: Fault) -> bool:
        # Names that lag look like another tool's take, if one of them is a .vN name that must go.
        is_lagging = fault.finding.is_problem and fault.unrecorded in slots
        is_due = fault.work and slots & fault.work.slots.keys()
        return bool(is_lagging or is_due) or fault.finding.path in paths

    others = [fault for fault in faults if not is_explained(fault)]
    purging = any(isinstance(event, Purged) for event in events)
    if len(others) == len(faults) and not (lagging or purging):
        return faults
    detail = "a command was interrupted after its commit; nothing is lost"
    return [Fault(Finding("unfinished", STORE, detail, REPAIR)), *others]


def verify_manifest(root: str, progress: Progress | None = None) -> Inspection:
    """Check a copy that has no store, such as a git clone, against its manifest's hashes."""
    from ..tools.formats.listings import inside, read_entry

    manifest = ManifestFile(root, State())
    document = table(manifest.document)
    findings = []
    wanted: dict[str, str] = {}
    for name, raw in table(document.get("slots")).items():
        entry = read_entry(raw)
        rows = [row for row in entry.versions if row.blake3 and not row.purged] if entry else []
        if entry is None or not rows:
            kind = "manifest" if entry is None else "untracked"
            findings.append(Finding(kind, MANIFEST, f"has no readable hashes for {name}", None))
            continue
        current = next((row for row in rows if row.version == entry.promoted), rows[-1])
        for text, row in [*((row.file, row) for row in rows), (entry.current, current)]:
            if path := inside(root, text):
                wanted[path] = row.blake3 or ""
            elif text:
                findings.append(Finding("manifest", MANIFEST, f"{text} leaves the project", None))
    if not (wanted or manifest.own_head):
        detail = "holds no hashes to check against" if manifest.status else "is missing"
        findings = [Finding("manifest", MANIFEST, detail, "ralph-cas adopt")]
    found = Survey(root).look_at_all(wanted, progress)
    for path, digest in wanted.items():
        if path not in found:
            findings.append(Finding("missing", path, "the manifest lists it", _GET_AGAIN))
        elif found[path].digest != digest:
            findings.append(
                Finding("edited", path, "does not match the manifest's hash", _GET_AGAIN)
            )
    sizes = [seen.status.st_size for seen in found.values()]
    for text, seal in table(table(document.get("cas")).get("logs")).items():
        path, length = inside(root, text), table(seal).get("length")
        if path is None or not isinstance(length, int):
            findings.append(
                Finding("manifest", MANIFEST, f"its seal of {text} is unreadable", None)
            )
            continue
        status = files.status_of(f"{root}/{path}")
        sizes.append(length)
        if not is_intact(f"{root}/{path}", status, Log(length, seal.get("chain"))):
            short = status is not None and status.st_size < length
            kind = "log-truncated" if short else "log-edited" if status else "missing"
            findings.append(Finding(kind, path, "does not match the manifest's seal", _GET_AGAIN))
    return Inspection(manifest.head, Checked(len(sizes), sum(sizes)), list(map(Fault, findings)))
