"""Choosing many things for `purge` at once. A selection passes over what is current or tagged."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ..logs.catalog import Catalog
from ..model.errors import NotFound, Rejected
from ..model.records import UNKNOWN_PATH, Version
from ..model.refs import all_series, label
from ..model.state import Series, Slot, State
from ..model.times import format_time
from ..slots.lookup import find, working_path
from ..slots.numbers import check_number, find_to_change
from ..slots.private_purge import purge_private
from ..slots.purge import Choice, Purge, by_refs, purge, reason_to_keep, unrecorded_content
from ..store import history
from ..store.handle import Store
from ..store.private import PrivateHistory
from ..store.survey import Survey
from .rejected import rejected_takes

_RANGE = re.compile(r"(.+)@=?[vV]?([0-9]{1,18})\.\.[vV]?([0-9]{1,18})", re.DOTALL)


class Selection(Struct, frozen=True):
    refs: list[str]
    rejected: bool = False
    rescued: bool = False
    unrecorded: bool = False
    keep_last: int | None = None
    older_than: datetime | None = None

    def mistake(self) -> str | None:
        if sum((bool(self.refs), self.rejected, self.rescued, self.unrecorded)) != 1:
            return "name what to purge, or choose one of --rejected, --rescued and --unrecorded"
        if self.keep_last is not None and not self.refs:
            return "--keep-last needs a file, a slot or a folder"
        if self.keep_last is not None and self.keep_last < 1:
            return "--keep-last must be at least 1"
        if self.older_than and self.unrecorded:
            return "unrecorded content has no time, so --older-than cannot apply"
        return None


def purge_selection(store: Store, selection: Selection, *, yes: bool) -> Purge:
    if mistake := selection.mistake():
        raise Rejected(mistake)
    public, private = _split(store, selection)

    def carry_out(*, yes: bool) -> Purge:
        done = Purge(yes, [], 0, [])
        if public:
            done = purge(store, lambda state: _Chooser(store, state, public).choice(), yes=yes)
        if private:
            more = purge_private(store, lambda s: _Chooser(store, s, private).choice(), yes=yes)
            done = replace(
                done,
                items=done.items + more.items,
                freed_bytes=done.freed_bytes + more.freed_bytes,
                freed_disk_bytes=done.freed_disk_bytes + more.freed_disk_bytes,
                passed_over=done.passed_over + more.passed_over,
            )
        return done

    if yes and public and private:
        carry_out(yes=False)  # Refuse now, while neither has changed.
    return carry_out(yes=yes)


def _split(store: Store, selection: Selection) -> tuple[Selection | None, Selection | None]:
    """The parts that concern the project's history and the private one. A folder is in both."""
    private = PrivateHistory(store.root).state
    if selection.unrecorded or selection.rejected or not (private.files or private.rescued):
        return selection, None
    if selection.rescued:
        return selection, selection
    secrets = list(filter(_Chooser(store, private, selection).knows, selection.refs))
    is_public = _Chooser(store, history.read_state(store), selection).knows
    others = [ref for ref in selection.refs if ref not in secrets or is_public(ref)]
    parts = [replace(selection, refs=refs) if refs else None for refs in (others, secrets)]
    return parts[0], parts[1]


class _Chooser:
    def __init__(self, store: Store, state: State, selection: Selection) -> None:
        self._store, self._state, self._selection = store, state, selection
        self._before = format_time(selection.older_than) if selection.older_than else None
        self._is_filtered = bool(self._before or selection.keep_last)

    def choice(self) -> Choice:
        if self._selection.unrecorded:
            return Choice(unrecorded=unrecorded_content(self._store, self._state))
        if self._selection.rejected:
            return rejected_takes(self._store, self._before, self._state)
        if self._selection.rescued:
            return self._rescues()
        refs = self._selection.refs
        many = [ref for ref in refs if self._is_filtered or _RANGE.fullmatch(ref)]
        choice = by_refs(self._store, [ref for ref in refs if ref not in many], self._state)
        for series, takes in (each for ref in many for each in self._candidates(ref)):
            live = [take.version for take in series.versions if not take.purged]
            last = set(live[-count:] if (count := self._selection.keep_last) else ())
            for take in takes:
                if take.purged or take.version in last or not self._is_old(series, take):
                    continue
                if reason := reason_to_keep(series, take):
                    choice.passed_over.append(f"{label(series, take)} {reason}")
                else:
                    choice.versions.append((series, take))
        return choice

    def knows(self, ref: str) -> bool:
        """Whether the reference names something in this state, be its version right or wrong."""
        for name in filter(None, (ref, ref.rpartition("@")[0])):
            with suppress(NotFound):
                return bool(find(self._store, self._state, name))
        return self._is_filtered and bool(self._in_folder(ref))

    def _rescues(self) -> Choice:
        choice = Choice()
        for digest, rescue in sorted(self._state.rescued.items(), key=lambda pair: pair[1].time):
            if self._before and rescue.time >= self._before:
                continue
            if rescue.path == UNKNOWN_PATH:
                reason = "may be a version whose record was lost, and goes only by its hash"
                choice.passed_over.append(f"{digest[:16]} {reason}")
            else:
                choice.rescued.append(digest)
        return choice

    def _candidates(self, ref: str) -> Iterator[tuple[Series, list[Version]]]:
        if match := _RANGE.fullmatch(ref):
            series, first, last = self._series(match[1]), int(match[2]), int(match[3])
            if first > last:
                raise Rejected(f"{ref} runs backward; give the lower number first")
            with suppress(NotFound):  # The numbers may be an earlier file's, at a slot's path.
                start = find_to_change(self._store, self._state, ref.rpartition("..")[0])
                series = start.series or series
            if isinstance(series, Slot) and "@=" not in ref:
                for end in (first, last):
                    check_number(Survey(self._store.root), self._state, series, str(end))
            yield series, [take for take in series.versions if first <= take.version <= last]
            return
        try:
            named = [self._series(ref)]
        except NotFound:
            if not (named := self._in_folder(ref)):
                raise
            is_folder = True
        else:
            is_folder = False
        for series in named:
            # The last state of a deleted file is all that is left of it, however old it is.
            takes = [take for take in series.versions if take is not series.current]
            if is_folder and isinstance(series, Slot):
                takes = [take for take in takes if (series.name, take.version) in self._rejected]
            yield series, takes

    def _series(self, ref: str) -> Series:
        target = find(self._store, self._state, ref)
        if target.series is None or target.exact:
            raise Rejected(f"{ref} is one version; to select among versions, name its file or slot")
        return target.series

    def _in_folder(self, ref: str) -> list[Series]:
        start = f"{working_path(self._store, ref)}/".removeprefix("/")
        paths = ((s.stem if isinstance(s, Slot) else s.name, s) for s in all_series(self._state))
        found = [series for path, series in paths if ref and path.startswith(start)]
        return sorted(found, key=lambda series: series.name)

    def _is_old(self, series: Series, version: Version) -> bool:
        """By the time that `show` prints."""
        if self._before is None:
            return True
        if self._state.summary.started is None:  # A private version is dated by its record.
            return version.created < self._before
        return self._catalog.line_of(series).made(version) < self._before

    @cached_property
    def _catalog(self) -> Catalog:
        catalog = Catalog(self._store, self._state)
        catalog.finish()
        return catalog

    @cached_property
    def _rejected(self) -> set[tuple[str, int]]:
        takes = rejected_takes(self._store, None, self._state).versions
        return {(slot.name, take.version) for slot, take in takes}
