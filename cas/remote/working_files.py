"""What a pull must do to the working files, and the checks that it can, before anything changes.

Some file systems, as on macOS, treat names that differ only by case or Unicode form as one file.
`Spellings` finds such names, so that a pull never overwrites or removes one through the other.
"""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from ..model.chain import chain_lines
from ..model.errors import Damaged, Rejected
from ..model.names import folded
from ..model.records import Event, Purged
from ..model.state import Log, State
from ..model.wanted import wanted_files
from ..reconcile.obstacles import Way, is_folder
from ..reconcile.recovery import Incoming
from ..reconcile.seals import Content, is_intact, sealed_lines, seals_in_force
from ..store import disk, files
from ..store.staging import Staging
from ..store.survey import Survey
from .withholding import is_secret


def work_between(
    old: State, new: State, arrived: list[Event], withheld: set[str], survey: Survey
) -> Incoming:
    """The work that takes the working files from the state `old` to `new`.

    `arrived` are the events since the histories parted. `withheld` are the digests of secrets
    that earlier pulls went without and that this one brings.
    """
    work = Incoming(head=new.summary.head)
    freed = (digest for each in arrived if isinstance(each, Purged) for digest in each.freed)
    work.purged = set(freed) - new.objects.keys()
    for digest, blob in new.objects.items():
        before = None if digest in withheld else old.objects.get(digest)
        if blob.slot != (before.slot if before else None):
            work.claimed.add(digest)
            if blob.slot:
                work.slots.setdefault(blob.slot, set()).add(digest)
    old_names, new_names = _slot_names(old), _slot_names(new)
    former = set(old_names.items())
    for name, slot in new.slots.items():
        if slot == old.slots.get(name):
            continue
        if digests := {t.blake3 for path, t in slot.names() if old_names.get(path) != t.blake3}:
            work.slots.setdefault(name, set()).update(digests)
        if name not in old.slots:  # Its files may be left over from a store that was lost.
            former.update((t.file, t.blake3) for t in slot.versions if t.file)
            former.update((slot.stem + t.ext, t.blake3) for t in slot.versions)
    for path, log in new.summary.logs.items():
        was = old.summary.logs.get(path) or Log()
        if (was.length, was.chain) != (log.length, log.chain):
            work.logs[path] = was.length, was.chain
    _add_tracked_work(work, old, new, new_names.keys() | new.summary.logs.keys(), withheld)
    # A join may have moved a local file or log aside.
    moved = (kept for path, kept in old.files.items() if not (kept.deleted or path in new.files))
    former.update((kept.name, kept.current.blake3) for kept in moved)
    for path in old.summary.logs.keys() - new.summary.logs.keys():
        if held := survey.look(path):
            former.add((path, held.digest))
    live = new_names.keys() | {path for path, kept in new.files.items() if not kept.deleted}
    work.leftovers = sorted(each for each in former if each[0] not in live)
    if old.summary.config != new.summary.config:
        work.old_config = old.summary.config.text if old.summary.config else ""
    return work


def _slot_names(state: State) -> dict[str, str]:
    return {path: each.take.blake3 for path, each in wanted_files(state).items() if each.slot}


def _add_tracked_work(
    work: Incoming, old: State, new: State, taken: set[str], withheld: set[str]
) -> None:
    changed = []
    for path, kept in new.files.items():
        was = old.files.get(path)
        same = was and (was.deleted, was.current) == (kept.deleted, kept.current)
        if path not in taken and not (same and kept.current.blake3 not in withheld):
            changed.append(kept)
    if changed:
        from ..reconcile.rules import Rules

        assert new.summary.config
        rules = Rules(new.summary.config.settings)
        for kept in changed:
            if rules.ignores(kept.name):
                continue
            if not kept.deleted:
                work.files.append(kept.name)
            # A clone that was never sent a secret may have recorded it as deleted.
            elif not is_secret(kept.name):
                work.deleted.append(kept.name)


def spare_other_spellings(work: Incoming, old: State, new: State, staging: Staging) -> None:
    """Where `a` and `A` are one file, do not remove `a` if `A` must stay."""
    if work.deleted or work.leftovers:
        staying = Spellings(staging, working_paths(old) & working_paths(new))
        work.deleted = [path for path in work.deleted if not staying.same_file_as(path)]
        work.leftovers = [each for each in work.leftovers if not staying.same_file_as(each[0])]


def _leaving(survey: Survey, work: Incoming, new: State) -> set[str]:
    """The files that the pull will remove. One with bytes that are not recorded stays."""
    listed = [*((path, None) for path in work.deleted), *work.leftovers]
    found = (((survey.look if digest else survey.entry)(path), digest) for path, digest in listed)
    return {
        held.path
        for held, digest in found
        if held and held.kind != "folder" and digest in (None, held.digest)
        if held.digest in new.objects or held.digest in work.purged
    }


def check_way(survey: Survey, work: Incoming, new: State) -> None:
    """Refuse now, while nothing has changed, whatever would stop the work half way."""
    root, leaving = survey.root, _leaving(survey, work, new)
    way = Way(root, leaving)
    for name, digests in work.slots.items():
        for path, take in new.slots[name].names():
            if take.blake3 in digests:
                way.check(path)
    for path in work.files:
        way.check_tracked(path, new.files[path].current.kind)
    for path in work.logs:
        way.check(path)
    for path, (length, chain) in work.logs.items():
        if path in leaving or is_folder(root, path):  # `way` has checked these.
            continue
        status = files.status_of(location := f"{root}/{path}")
        if status and not files.is_file(status):
            raise Rejected(f"{path} is not a regular file, where a log must go; move it away")
        if status and not is_intact(location, status, Log(length, chain)):
            raise Damaged(f"sealed lines of {path} were changed; run `ralph-cas repair`, then pull")


def check_seals(work: Incoming, new: State, events: Iterable[Event], content: Content) -> None:
    """Refuse a pull whose sealed pieces of a log do not give its recorded length and hash."""
    seals = seals_in_force(events) if work.logs else {}
    for path in work.logs:
        kept, log = seals[path], new.summary.logs[path]
        sound = all(each.text is not None or each.blake3 in new.objects for each in kept)
        sound &= sum(each.length for each in kept) == log.length
        if sound and all(each.text is not None or content(each.blake3) for each in kept):
            ended = (line if line.endswith(b"\n") else b"" for line in sealed_lines(kept, content))
            sound = chain_lines("", ended) == log.chain
        if not sound:
            raise Rejected(f"the pulled seals of {path} do not add up, so nothing was changed")


_COMPOSED, _DECOMPOSED = "\u00e9", "e\u0301"


def working_paths(state: State) -> set[str]:
    """Every working file that a state calls for."""
    paths = {path for slot in state.slots.values() for path, _ in slot.names()}
    paths.update(path for path, kept in state.files.items() if not kept.deleted)
    return paths | state.summary.logs.keys()


def with_folders(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


class Spellings:
    """Finds paths that are one file on this disk, which is probed only if two names are alike."""

    def __init__(self, staging: Staging, paths: Iterable[str]) -> None:
        self._staging = staging
        self._by_folded: dict[str, list[str]] = {}
        for path in paths:
            self._by_folded.setdefault(folded(path), []).append(path)

    def same_file_as(self, path: str) -> str | None:
        """Another of the paths that would be the same file here."""
        others = (each for each in self._by_folded.get(folded(path), ()) if each != path)
        return next((each for each in others if self._key(each) == self._key(path)), None)

    def pairs(self) -> Iterator[tuple[str, str]]:
        for paths in self._by_folded.values():
            for path in paths[1:]:
                if other := self.same_file_as(path):
                    yield min(path, other), max(path, other)

    def _key(self, path: str) -> str:
        folds_case, folds_form = self._folds
        if folds_form:
            return folded(path) if folds_case else unicodedata.normalize("NFC", path)
        return path.lower() if folds_case else path

    @cached_property
    def _folds(self) -> tuple[bool, bool]:
        probe = self._staging.new_path()
        disk.write_new(f"{probe}a{_COMPOSED}", [])
        return os.path.exists(f"{probe}A{_COMPOSED}"), os.path.exists(f"{probe}a{_DECOMPOSED}")


def check_spellings(staging: Staging, state: State) -> None:
    """Refuse a state with two files or folders that would overwrite each other here."""
    pairs = sorted(set(Spellings(staging, with_folders(working_paths(state))).pairs()))
    if pairs:
        error = Rejected(
            "this file system takes names that differ only by case or Unicode form for one, "
            "so nothing was changed"
        )
        for one, other in pairs[:8]:
            error.add_note(f"{one} and {other} would be one file or folder")
        if pairs[8:]:
            error.add_note(f"and {len(pairs) - 8:,} more such pairs")
        error.add_note("rename one of each where they were made, or use a case-sensitive volume")
        raise error
