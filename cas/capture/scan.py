"""Which files a snapshot looks at, and as what."""

import errno
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..model.names import folders_above, split_name
from ..model.refs import slot_of_path
from ..model.settings import Settings
from ..model.side_files import SIDES
from ..model.state import State
from ..model.text import first_few
from ..model.wanted import wanted_files
from ..reconcile import config_file
from ..reconcile.private import is_private
from ..reconcile.record import listed_files
from ..reconcile.rules import Rules
from ..reconcile.secrets import never_captured
from ..reconcile.walk import (
    OWN_STORE,
    REBUILDABLE,
    REPOSITORY,
    SPECIAL,
    UNREADABLE,
    Walk,
    aliases,
    walk,
)
from ..store import files, history
from ..store.handle import Store
from ..store.private import can_be_kept
from ..store.survey import kind_on_disk
from ..tools import all_logs
from ..tools.formats.logged_paths import project_path
from .budget import OVER_BUDGET, left_over_budget
from .settled import Settled

NOT_RECORDED = "cannot be recorded"
NO_DATA_FOLDER = f"{NOT_RECORDED}: it is private, and there is no data folder; set RALPH_CAS_HOME"


class LeftOut(NamedTuple):
    path: str  # A file, or a folder with all that is in it.
    reason: str
    can_be_rebuilt: bool

    @property
    def is_at_risk(self) -> bool:
        """Whether it holds content that nothing else looks after."""
        return not self.can_be_rebuilt and self.reason not in (REPOSITORY, OWN_STORE, SPECIAL)


class Scan(Struct):
    rules: Rules
    slots: dict[str, os.stat_result]
    tracked: dict[str, os.stat_result]
    logs: dict[str, os.stat_result]
    folders: dict[str, os.stat_result]
    absent: dict[str, os.stat_result | None]  # Expected, and not there as a file.
    skipped: list[tuple[str, str]]
    private: dict[str, os.stat_result] = {}
    set_aside: list[str] = []  # Folders that are left out for what they hold.
    looked_at: set[str] = set()  # Whatever came of it. Folders that were only listed are not in it.
    deciding: dict[str, os.stat_result | None] = {}  # As in `Walk`.
    passed: Settled | None = None  # What was not looked at.

    def folder_modes(self) -> dict[str, int]:
        passed = self.passed.folders if self.passed else {}
        modes = {folder: mode for folder, (mode, _) in passed.items()}
        return modes | {folder: status.st_mode for folder, status in self.folders.items()}

    def recorded(self, state: State) -> dict[str, str]:
        """Like `recorded_digests`, but it may lack the files that were passed over."""
        return recorded_digests(self.part_of(state))

    def part_of(self, state: State) -> State:
        """The state, perhaps without the tracked files and slots that were passed over."""
        return _only(state, self.looked_at) if self.passed else state

    def is_required(self, path: str) -> bool:
        rule = self.rules.classify(path)
        return rule is not None and rule.required


def _only(state: State, paths: Collection[str]) -> State:
    """The state without the other tracked files and slots, which then need not be decoded."""
    tracked = {path: kept for path in paths if (kept := state.files.get(path))}
    slots = {slot.name: slot for path in paths if (slot := slot_of_path(state, path))}
    return replace(state, files=tracked, slots=slots)


def _slots_nearby(state: State, walked: Walk, due: Iterable[str]) -> list[str]:
    """The settled slots in each folder where a take came, changed or went.

    A slot's files are recorded together, and a new file may be a take of any slot beside it.
    """
    takes = [path for path, (rule, _) in walked.files.items() if rule.treat == "slot"]
    takes += (path for path in (*walked.files, *due) if slot_of_path(state, path))
    folders = set(map(os.path.dirname, takes))
    nearby = (path for path in walked.passed if os.path.dirname(path) in folders)
    return [path for path in nearby if slot_of_path(state, path)]


def databases_among(paths: Iterable[str]) -> set[str]:
    """The files that these would be the side files of."""
    return {path.rpartition("-")[0] for path in paths if path.endswith(SIDES)}


def recorded_digests(state: State) -> dict[str, str]:
    """What each slot's name and tracked file held when it was last recorded."""
    return {path: wanted.take.blake3 for path, wanted in wanted_files(state).items()}


def left_out(store: Store) -> list[LeftOut]:
    """Everything in the project that a snapshot would not keep, and why."""
    state = history.load(store.root).state
    # The .vN names are kept already, and may be most of the project's files.
    archives = {path for slot in state.slots.values() for path, _ in slot.names()[:-1]}
    return explained_scan(store.root, state, archives)[1]


def explained_scan(
    root: str, state: State, known: Collection[str] = ()
) -> tuple[Scan, list[LeftOut]]:
    """What a snapshot would look at under the rules in force, and what it would leave out."""
    scanned = scan(root, state, config_file.settings_now(root, state), explain=True, known=known)
    too_large = [(path, OVER_BUDGET) for path in left_over_budget(root)]
    return scanned, as_left_out(scanned.skipped + too_large)


def as_left_out(skipped: Iterable[tuple[str, str]]) -> list[LeftOut]:
    return [LeftOut(path, reason, reason == REBUILDABLE) for path, reason in sorted(skipped)]


def unprotected_line(left: Iterable[LeftOut]) -> str | None:
    """The line for a summary, if files that cannot be rebuilt are left out."""
    named = [f"{each.path} ({each.reason})" for each in left if each.is_at_risk]
    return f"left out, and not protected: {first_few(named)}" if named else None


def scan(
    root: str,
    state: State,
    settings: Settings,
    *,
    explain: bool = False,
    settled: Settled | None = None,
    known: Collection[str] = (),
) -> Scan:
    """The files in `known` are not looked at, and so are neither found nor absent."""
    rules = Rules(settings)

    @cache
    def leading() -> set[str]:
        """The folders that lead to a slot or a log."""
        stems = (*state.summary.logs, *(slot.stem for slot in state.slots.values()))
        return {folder for stem in stems for folder in folders_above(stem)}

    listed = listed_files(root, state)
    if listed:  # They may be tracked files that are now to be slots.
        settled = None
    passable = settled.stamps if settled else ()
    partly = leading() if explain else ()
    walked = walk(root, rules, explain=explain, known=known, partly_kept=partly, settled=passable)
    if settled and not settled.confirm(walked):
        return scan(root, state, settings)
    scanned = Scan(rules, {}, {}, {}, walked.folders, {}, [], set_aside=walked.set_aside)
    scanned.passed, scanned.deciding = settled, walked.deciding
    scanned.looked_at = {*walked.files, *walked.private, *walked.set_aside, *walked.provisional}
    scanned.looked_at.update(walked.deciding)
    by_treatment = {"slot": scanned.slots, "tracked": scanned.tracked, "log": scanned.logs}
    unreadable: dict[str, str] = {}

    def add(path: str, treat: str, status: os.stat_result) -> None:
        stem, _, ext = split_name(path)
        if not files.is_file(status):
            # A link or a folder is kept as such, unless it is in the way of a slot or a log.
            if path in state.summary.logs or slot_of_path(state, path) or path in leading():
                scanned.absent[path] = status
                if kind_on_disk(status) == "link":
                    walked.skipped.append((path, "a symbolic link"))
                return
            treat = "tracked"
        elif path in state.summary.logs:
            treat = "log"
        elif treat != "slot" and (stem + ext in listed or slot_of_path(state, path)):
            treat = "slot"
        if treat == "log" and not os.access(f"{root}/{path}", os.R_OK):
            unreadable[path] = os.strerror(errno.EACCES)
        else:
            by_treatment[treat][path] = status

    for path, (rule, status) in walked.files.items():
        add(path, rule.treat, status)
    if settled:
        settled.unsettle(databases_among([*walked.files, *settled.due]))
        settled.unsettle(_slots_nearby(state, walked, settled.due))
    due = _only(state, [*settled.due, *walked.files]) if settled else state
    recorded = {*recorded_digests(due), *state.summary.logs}
    named = {*listed, *(p for p in _named_in_logs(root, scanned.logs) if p not in passable)}
    for path in sorted((recorded | named | set(due.files)).difference(walked.files, known)):
        is_slot = path in recorded and slot_of_path(state, path)
        if rules.ignores(path) and not (is_slot or path in state.summary.logs):
            continue
        scanned.looked_at.add(path)
        try:
            held = files.status_of(location := f"{root}/{path}")
        except OSError as error:  # It may well be there, so it must not count as absent.
            unreadable[path] = error.strerror or str(error)
            continue
        tracked, folder = state.files.get(path), os.path.dirname(location)
        kind = tracked.current.kind if tracked and not tracked.deleted else "file"
        if held and kind_on_disk(held) in ("file", kind) and os.path.realpath(folder) == folder:
            add(path, "tracked", held)
        else:
            scanned.absent[path] = held
    clashing = list(_drop_aliases(root, scanned, recorded, set(walked.files)))
    scanned.looked_at.update(path for path, _ in walked.skipped)
    kept = {*scanned.slots, *scanned.tracked, *scanned.logs}
    scanned.skipped = [(path, why) for path, why in walked.skipped if path not in kept] + clashing
    private = {p: status for p, status in walked.private.items() if is_private(state, rules, p)}
    if private and can_be_kept(root):
        scanned.private = private
    else:
        scanned.skipped += ((path, NO_DATA_FOLDER) for path in private)
    said = {path for path, why in scanned.skipped if why.startswith(UNREADABLE)}
    folders = tuple(f"{path}/" for path in said)
    scanned.skipped += (
        (path, f"{UNREADABLE}: {cause}")
        for path, cause in unreadable.items()
        if not (path in said or path.startswith(folders))
    )
    return scanned


def _drop_aliases(
    root: str, scanned: Scan, recorded: set[str], listed: set[str]
) -> Iterator[tuple[str, str]]:
    """Keep one spelling of each file, the recorded one if any. Yields those recorded under two."""
    tables = (scanned.slots, scanned.tracked, scanned.logs)
    for same in aliases(root, [path for table in tables for path in table]):
        chosen = recorded.intersection(same) or listed.intersection(same) or {same[0]}
        if len(chosen) > 1:
            reason = f"{' and '.join(sorted(chosen))} are one file on this disk"
            yield from ((path, reason) for path in sorted(chosen))
            chosen = set()
        for path in set(same) - chosen:
            for table in tables:
                table.pop(path, None)


def _named_in_logs(root: str, logs: dict[str, os.stat_result]) -> Iterator[str]:
    """The files that tools' logs name. Old lines count too, as a file may have been busy then."""
    for log in all_logs():
        if log.file_key and log.path in logs:
            for text in _values(f"{root}/{log.path}", logs[log.path].st_size, log.file_key):
                if (path := project_path(root, text)) and not never_captured(path):
                    yield path


def _values(location: str, size: int, key: str) -> Iterator[str]:
    from ..logs.lines import decode_object, mended

    quoted = f'"{key}"'.encode()
    for line in files.lines(location, 0, size):
        try:
            value = decode_object(mended(line)).get(key) if quoted in line else None
        except (ValueError, RecursionError):
            continue
        if isinstance(value, str):
            yield value
