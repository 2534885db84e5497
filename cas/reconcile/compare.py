"""Comparing every working file, stored copy and log with what the state calls for."""

import os
import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property

from ..model.errors import Damaged
from ..model.modes import is_wider
from ..model.records import Sealed, Version
from ..model.refs import all_series, label, slot_of_path
from ..model.state import Log, Slot, State, Tracked
from ..model.text import counted
from ..model.wanted import wanted_files
from ..store import files
from ..store.handle import Progress
from ..store.layout import object_path
from ..store.survey import Seen, Survey
from ..store.vault import Vault
from ..tools.formats.take_keys import open_claim
from . import log_repair
from .converge import Work, is_as_recorded, newest_here
from .findings import OR_ON_PURPOSE, OR_SNAPSHOT, REPAIR, SNAPSHOT, Checked, Fault, Finding
from .links import may_link
from .log_repair import diagnose
from .obstacles import Way, leads_outside
from .outside_takes import is_left_behind, new_takes, was_regenerated
from .private_checks import private_faults
from .rules import Rules
from .seals import is_intact, sealed_lines
from .walk import aliases, walk

_WHAT = {
    "log-truncated": "sealed lines were cut off",
    "log-edited": "sealed lines were changed",
    "log-reordered": "sealed lines were reordered",
}


class Comparison:
    def __init__(
        self, state: State, survey: Survey, *, quick: bool, progress: Progress | None = None
    ) -> None:
        assert state.summary.config
        self._state = state
        self._survey = survey
        self._quick = quick
        self._rules = Rules(state.summary.config.settings)
        self._vault = Vault(survey)
        self._folder_modes = survey.folder_modes_now()
        # Where each digest should be, besides the vault.
        self._homes: dict[str, list[str]] = {
            digest: [object_path(digest)] if blob.slot else []
            for digest, blob in state.objects.items()
        }
        self._tracked_takes = {
            path: newest_here(self._vault, tracked) or tracked.current
            for path, tracked in state.files.items()
        }
        shared = set()
        for path, wanted in wanted_files(state).items():
            if wanted.slot or not self._rules.ignores(path):
                take = wanted.take if wanted.slot else self._tracked_takes[path]
                self._homes[take.blake3].append(path)
                if not wanted.slot or state.objects[take.blake3].slot != wanted.slot.name:
                    shared.add(take.blake3)
        examined = self._vault.examine(state, self._homes, shared, quick=quick, progress=progress)
        self._seen, self._damaged_packs = examined.files, examined.damaged_packs
        self._plain = examined.plain
        self._absent = self._vault.absent()
        self._unsound = examined.unsound - self._absent
        self._explained: set[tuple[int, int]] = set()
        self._accounted = {path for homes in self._homes.values() for path in homes}

    @cached_property
    def checked(self) -> Checked:
        sizes = {_inode(seen): seen.status.st_size for seen in self._seen.values()}
        plain = sum(self._state.objects[digest].size for digest in self._plain)
        # Plain content is in two files: the vault's, and the object with all its names.
        return Checked(len(sizes) + 2 * len(self._plain), sum(sizes.values()) + 2 * plain)

    def faults(self, seals: dict[str, list[Sealed]]) -> Iterator[Fault]:
        """`seals` are those in force, by log."""
        long_seals = [s for kept in seals.values() for s in kept if s.blake3 in self._unsound]
        in_logs = held_in_logs(self._survey.root, long_seals)
        lost = {d for d in self._unsound if d not in in_logs and not self._has_copy(d)}
        if lost:
            yield from self._lost(lost, {seal.blake3: seal.path for seal in long_seals})
        for slot in self._state.slots.values():
            yield from self._slot(slot, lost)
        for path, take in self._tracked_takes.items():
            yield from self._tracked(self._state.files[path], take, lost)
        by_file: dict[str, Work] = {}  # One pack may hold many of them.
        for digest in sorted(self._unsound - lost):
            work = by_file.setdefault(self._stored_name(digest), Work())
            if digest in in_logs:
                work.stored_seals.append(in_logs[digest])
            else:
                work.stored[digest] = self._homes[digest]
        yield from (Fault(self._corrupt(path), work) for path, work in by_file.items())
        for path in self._damaged_packs:
            detail = "this pack is damaged, though no content is lost with it"
            yield Fault(Finding("corrupt", path, detail, REPAIR), Work(packs=[path]))
        for digest, blob in self._state.objects.items():
            is_due = digest not in lost and digest not in self._absent
            if blob.slot and is_due and not self._holds(object_path(digest), digest):
                seen = self._seen.get(object_path(digest))
                if seen is None or _inode(seen) not in self._explained:
                    yield Fault(self._corrupt(object_path(digest)), _relinking(blob.slot, digest))
        yield from self._untracked()
        for link in sorted(self._links_outside()):
            obstacle = leads_outside(link)
            detail = "is a symbolic link out of the project: files there are not stored or mended"
            yield Fault(Finding("symlink", link, detail, f"{obstacle.remedy}, then {REPAIR}"))

    def _holds(self, path: str, digest: str) -> bool:
        if digest in self._plain:
            return path in self._accounted
        seen = self._seen.get(path)
        if path in self._survey.unreadable:
            return True  # It is reported as unreadable, and nothing more can be said of it.
        size = self._state.objects[digest].size if self._quick else None
        return seen is not None and seen.holds(digest, size)

    def _stored_name(self, digest: str) -> str:
        return self._vault.name_of(digest, raw=self._state.objects[digest].slot is not None)

    def _has_copy(self, digest: str) -> bool:
        is_home = any(self._holds(path, digest) for path in self._homes[digest])
        return is_home or (not self._quick and self._vault.is_sound(digest))  # In another form.

    def _corrupt(self, path: str) -> Finding:
        what = "does not match its hash" if path in self._seen else "is missing"
        return Finding("corrupt", path, f"this stored copy {what}; another is good", REPAIR)

    def _lost(self, lost: set[str], logs: dict[str, str]) -> Iterator[Fault]:
        labels: dict[str, list[str]] = {digest: [] for digest in lost}
        # A remote may yet have the bytes, and then the files that need them come back too.
        work = {digest: Work(stored={digest: []}) for digest in lost}
        for series in all_series(self._state):
            for take in series.versions:
                if take.blake3 in lost and not take.purged:
                    labels[take.blake3].append(label(series, take))
                    if isinstance(series, Slot):
                        work[take.blake3].add(_relinking(series.name, take.blake3))
                    elif take is series.current and self._is_missing(series.name):
                        work[take.blake3].files.append(series.name)
        for digest, named in sorted(labels.items()):
            homes, blob = self._homes[digest], self._state.objects[digest]
            path = homes[-1] if len(homes) > bool(blob.slot) else self._stored_name(digest)
            ref = digest[:16]
            what, way_out = ", ".join(named) or ref, f"put the file again, or ralph-cas purge {ref}"
            if log := logs.get(digest):
                what = f"some sealed lines of {log}"
                way_out = f"{REPAIR} --accept {shlex.quote(log)} --reason TEXT"
            detail = f"no good copy of {what} is left here"
            fix = f"{REPAIR} if a remote has it; else {way_out}"
            yield Fault(Finding("lost", path, detail, fix), work[digest])

    def _is_missing(self, path: str) -> bool:
        """Whether a tracked file is required, and is not there."""
        rule = self._rules.classify(path)
        return bool(rule and rule.required) and not os.path.isfile(self._survey.layout.path(path))

    def _slot(self, slot: Slot, lost: set[str]) -> Iterator[Fault]:
        fresh = {seen.path: seen for seen in self._new_takes(slot)}
        if fresh:
            yield Fault(self._regenerated(slot, fresh), Work(relink=True), slot.name)
        for path, take in reversed(slot.names()):
            digest, seen = take.blake3, self._seen.get(path)
            if self._holds(path, digest):
                if seen and self._is_unlinked(slot, seen, take):
                    note = Finding("unlinked", path, "is a sound copy, not a link", REPAIR)
                    yield Fault(note, _relinking(slot.name, digest))
                elif seen and (owner := self._other_slot_sharing(slot, seen, digest)):
                    detail = f"is linked with the slot {owner}, so a write would change both"
                    note = Finding("unlinked", path, detail, REPAIR)
                    yield Fault(note, _relinking(slot.name, digest))
            elif path in fresh or digest in lost or digest in self._absent:
                continue
            elif seen is None:
                detail = f"should hold {label(slot, take)}"
                if path == slot.path:
                    name = shlex.quote(slot.name)
                    ways = f"`ralph-cas mv {name} NEW` or `ralph-cas rm {name}`"
                    detail += f"{OR_ON_PURPOSE}, run {ways}"
                yield Fault(Finding("missing", path, detail, REPAIR), _relinking(slot.name, digest))
            elif _inode(seen) not in self._explained:
                self._explained.add(_inode(seen))
                detail = f"no longer holds {label(slot, take)}"
                if path != take.file:
                    detail += f"{OR_SNAPSHOT} would keep the new bytes as the next version"
                yield Fault(Finding("edited", path, detail, REPAIR), _relinking(slot.name, digest))

    def _is_unlinked(self, slot: Slot, seen: Seen, take: Version) -> bool:
        stored = self._seen.get(object_path(take.blake3))
        return (
            stored is not None
            and stored.status.st_ino != seen.status.st_ino
            and stored.status.st_dev == seen.status.st_dev
            and self._state.objects[take.blake3].slot == slot.name
            and self._holds(stored.path, take.blake3)
            and may_link(stored.status, take)
            and not is_wider(stored.status.st_mode, seen.status.st_mode)
        )

    def _other_slot_sharing(self, slot: Slot, seen: Seen, digest: str) -> str | None:
        owner = self._state.objects[digest].slot
        stored = self._seen.get(object_path(digest)) if owner != slot.name else None
        return owner if stored and _inode(stored) == _inode(seen) else None

    def _new_takes(self, slot: Slot) -> list[Seen]:
        is_claimed = open_claim(self._state.foreign.get(slot.name))
        if not is_claimed and (slot.vacant or self._holds(slot.path, slot.current.blake3)):
            return []
        found = new_takes(self._survey, self._state, slot)
        self._accounted.update(seen.path for seen in found)
        return found

    def _regenerated(self, slot: Slot, fresh: dict[str, Seen]) -> Finding:
        others = [seen for path, seen in fresh.items() if path != slot.path]
        if slot.path not in fresh or was_regenerated(self._survey, slot, others):
            return Finding("changed", next(iter(fresh)), "another tool made a new take", SNAPSHOT)
        self._explained.add(_inode(fresh[slot.path]))
        detail = f"another tool's new take replaced {label(slot, slot.current)}; repair keeps both"
        return Finding("edited", slot.path, detail, REPAIR)

    def _is_left_behind(self, path: str) -> bool:
        seen = self._survey.look(path) if slot_of_path(self._state, path) else None
        return seen is not None and is_left_behind(self._state, seen)

    def _tracked(self, tracked: Tracked, take: Version, lost: set[str]) -> Iterator[Fault]:
        path = tracked.name
        rule = self._rules.classify(path)
        if rule and rule.treat == "ignored":
            return
        seen, location = self._seen.get(path), f"{self._survey.root}/{path}"
        status = seen.status if seen else self._survey.status(path)
        if status and self._folder_modes(path) is None:
            status = None  # What lies behind a symbolic link is not at this path.
        if path in self._survey.unreadable:
            return
        is_required = rule and rule.required and not take.purged
        is_required = is_required and take.kind != "folder"
        if status and (not is_required or os.path.isfile(location)):
            survey, quick = self._survey, self._quick
            if not (tracked.deleted or is_as_recorded(survey, path, status, take, quick=quick)):
                yield Fault(Finding("changed", path, f"differs from v{take.version}", SNAPSHOT))
        elif take.blake3 in self._absent:
            return
        elif is_required:
            if take.blake3 not in lost:
                yield Fault(_missing_required(path, status), Work(files=[path]))
        elif not (tracked.deleted or tracked.current.blake3 in self._absent):
            detail = "was deleted; `ralph-cas restore` would bring it back"
            yield Fault(Finding("changed", path, detail, SNAPSHOT))

    def _links_outside(self) -> set[str]:
        """The symlinks that have taken the place of a folder with slots, logs or files in it."""
        return set(filter(None, map(Way(self._survey.root).link_outside, self._state.folders)))

    def _untracked(self) -> Iterator[Fault]:
        logs, root = self._state.summary.logs, self._survey.root
        walked = walk(root, self._rules, known=self._accounted)
        yield from private_faults(root, self._state, self._rules, walked.private, quick=self._quick)
        for path, reason in walked.skipped:
            is_new = os.path.isdir(f"{root}/{path}") and path not in self._state.folders
            is_closed = reason.startswith("cannot be read") or Way(root).link_outside(path)
            if is_new and is_closed and self._rules.may_hold(path):
                fix = f"to leave it out, ralph-cas track --ignore {shlex.quote(path)}"
                yield Fault(Finding("unstored", path, f"{reason}; nothing in it is stored", fix))
        same = aliases(root, {*walked.files, *self._accounted}) if walked.files else ()
        respelt = {path for group in same for path in group}
        for path, (rule, status) in walked.files.items():
            if path in logs or path in respelt or self._is_left_behind(path):
                continue
            if not files.is_file(status) and path in self._state.folders:
                continue  # What should be in it is reported.
            if rule.treat != "log" or not files.is_file(status):
                yield Fault(Finding("untracked", path, "is not stored yet", SNAPSHOT))
            elif status.st_size:
                yield Fault(Finding("unsealed", path, "none of its lines is sealed yet", SNAPSHOT))


def _missing_required(path: str, in_its_place: os.stat_result | None) -> Finding:
    detail = "is a required file" + ", but its name leads to no file" * bool(in_its_place)
    return Finding("missing", path, detail, REPAIR)


def _relinking(slot: str, digest: str) -> Work:
    return Work(slots={slot: {digest}}, relink=True)


def _inode(seen: Seen) -> tuple[int, int]:
    return seen.status.st_dev, seen.status.st_ino


def log_faults(
    state: State, survey: Survey, seals: dict[str, list[Sealed]], *, quick: bool
) -> Iterator[Fault]:
    for path, log in state.summary.logs.items():
        status, location = survey.status(path), f"{survey.root}/{path}"
        if files.is_file(status) and not os.access(location, os.R_OK):
            survey.look(path)
        if path in survey.unreadable:
            continue
        size = status.st_size if status else 0
        trusted = quick and size >= log.length and not log.breach
        work = Work(damaged_logs=[path])
        if status is None and log.length:
            yield Fault(Finding("missing", path, "this log is gone", REPAIR), work)
        elif not (trusted or is_intact(location, status, log)):
            yield Fault(_damage(survey, path, log, seals[path]), work)
        elif size > log.length:
            detail = f"has {counted(size - log.length, 'byte')} at its end, not sealed yet"
            yield Fault(Finding("unsealed", path, detail, SNAPSHOT))


def held_in_logs(root: str, seals: Iterable[Sealed]) -> dict[str, Sealed]:
    """Those of the seals whose bytes the log itself still has, by digest."""
    return {
        each.blake3: each
        for each in seals
        if files.hash_range(f"{root}/{each.path}", each.offset, each.length) == each.blake3
    }


def _damage(survey: Survey, path: str, log: Log, seals: list[Sealed]) -> Finding:
    try:
        sealed = sealed_lines(seals, Vault(survey).sound_chunks)
        found = diagnose(sealed, log_repair.found_lines(f"{survey.root}/{path}"))
    except Damaged as error:
        fix = f"{REPAIR} --accept {shlex.quote(path)} --reason TEXT"
        return Finding("log-edited", path, str(error).partition(";")[0], fix, 1)
    kind, line = (found.kind, found.line) if found else ("log-edited", 1)
    # Lines appended since would make a cut look like a hole.
    if log.breach and log.breach.line == line:
        kind = log.breach.kind
    return Finding(kind, path, f"{_WHAT[kind]}, from line {line}", REPAIR, line)
