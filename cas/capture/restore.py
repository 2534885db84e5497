"""Bringing files and folders back. What is in the way is stored first; unknown files are left."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.errors import Damaged, NotFound, Rejected
from ..model.names import folders_above
from ..model.records import Version
from ..model.refs import all_series, as_version, pick
from ..model.side_files import database_of
from ..model.state import Series, Slot, Tracked
from ..model.steps import Key, Kind, marked, present
from ..model.times import parse_span
from ..reconcile.converge import Work, converge, newest_here, slot_work
from ..reconcile.outside_takes import catch_up, new_takes
from ..reconcile.private import PrivateTransaction
from ..reconcile.record import bring
from ..reconcile.rules import Rules
from ..reconcile.transaction import Transaction
from ..reconcile.writer import Writer
from ..slots.lookup import BEST, find, working_path
from ..slots.numbers import version_of
from ..slots.promote import make_current
from ..store.handle import Store

# In place of a version: put back a slot's names, and leave the current version as it is.
_NAMES_ONLY = "names only"
# What selects the versions. A step or a time may find files at a path that has others now.
_By = Literal["version", "time", "step"]


class Restored(Struct, frozen=True):
    path: str
    version: int | None  # None for a log.
    changed: bool
    has_earlier: bool = False  # There are versions before this one.


class _Choice(NamedTuple):
    """A slot or a file to restore."""

    side: Transaction  # The project's transaction, or that of the private files.
    series: Series
    which: str | None = None  # A version's number, `_NAMES_ONLY`, or None for the last recorded.
    is_named: bool = True  # False where only a folder above it was named.

    @property
    def take(self) -> Version:
        number = self.which or ""
        return (number.isdecimal() and self.series.find(int(number))) or self.series.current

    @property
    def is_private(self) -> bool:
        return isinstance(self.side, PrivateTransaction)

    def at(self, number: int) -> "_Choice":
        return self._replace(which=str(number))


def restore(
    store: Store,
    paths: Sequence[str],
    at: str | int | datetime | None,
    *,
    marks: Mapping[Key, str | None] | None = None,
    dry_run: bool = False,
) -> list[Restored]:
    """Without `at`, each file's last recorded version; with it, a version, a tag or a time.

    `marks` selects a step instead, by what the files that have changed since were at that step.
    """
    if at is not None and marks is not None:
        raise Rejected("give a step, or a version or time, and not both")
    is_time = isinstance(at, datetime) or (isinstance(at, str) and not _is_version(at, []))
    by: _By = "step" if marks is not None else "time" if is_time else "version"
    with Writer(store, rehearses=dry_run) as writer, writer.transaction(operations.RESTORE) as txn:
        matched: dict[int, _Choice] = {}
        logs: set[str] = set()
        for text in paths:
            path = working_path(store, text)
            logs.update(found := [log for log in txn.state.summary.logs if _is_under(log, path)])
            private = _private_matching(txn, text, path, by)
            matched.update((id(choice.series), choice) for choice in private)
            for choice in _matching(txn, text, path, by, may_be_empty=bool(found or private)):
                database = database_of(txn.state, _path(choice.series))
                if database and _path(choice.series) == path:
                    raise Rejected(f"{path} is part of {database.name}; restore that instead")
                if not database:
                    matched[id(choice.series)] = choice
        chosen = sorted(matched.values(), key=lambda choice: choice.is_private)
        if marks is not None:
            wanted = list(_at_step(chosen, marks))
            if not (wanted or logs):
                raise NotFound("nothing was at that path just after that step")
        else:
            wanted = _without_clashes(chosen) if at is None else _at(txn, chosen, at)
        if at is not None and logs and not chosen:
            raise Rejected(
                "a log only grows, so it cannot be set back; `log --since` reads part of it"
            )
        restored = [_restore(c.side, c.series, c.which) for c in wanted if not _is_given_up(c)]
        for log in sorted(logs) if at is None else ():
            before = len(txn.events)
            converge(txn, Work(damaged_logs=[log]))
            restored.append(Restored(log, None, len(txn.events) > before))
        if not restored:
            raise NotFound(
                "nothing there can be restored: its files were never sent to this copy, or are "
                "purged, thinned, ignored or removed; name one of them to see which"
            )
    return sorted(restored, key=lambda each: each.path)


def _matching(
    txn: Transaction, text: str, path: str, by: _By, *, may_be_empty: bool
) -> list[_Choice]:
    exact = txn.state.files.get(path)
    if by == "version" and exact and not exact.deleted and exact.current.kind != "folder":
        return [_Choice(txn, exact)]
    under = [series for series in all_series(txn.state) if _is_under(_path(series), path)]
    if under or may_be_empty:
        return list(_restorable(txn, under, path, by))
    target = as_version(txn.state, find(txn.store, txn.state, text))
    if target.series is None or target.take is None:
        raise NotFound(f"{text} is only a hash; `ralph-cas get {text} -o PATH` writes it out")
    if target.take.file == path:
        return [_Choice(txn, target.series, _NAMES_ONLY)]
    return [_Choice(txn, target.series, str(target.take.version) if target.exact else None)]


def _private_matching(txn: Transaction, text: str, path: str, by: _By) -> list[_Choice]:
    private = txn.private
    names = (name for name in private.state.files if path.startswith(f"{name}@"))
    is_a_version = any(map(private.covers, names))
    found = _matching(private, text, path, by, may_be_empty=not is_a_version)
    return [choice for choice in found if private.covers(choice.series.name)]


def _restorable(txn: Transaction, under: list[Series], asked: str, by: _By) -> Iterator[_Choice]:
    """Whatever is purged, ignored, absent or removed is restored only if it was named itself."""
    state, rules = txn.state, Rules(txn.settings)
    taken_over = {path for slot in under if isinstance(slot, Slot) for path, _ in slot.names()}
    for series in under:
        path, take = _path(series), series.current
        if isinstance(series, Tracked) and (path in taken_over or path in state.summary.logs):
            continue
        is_ignored = isinstance(series, Tracked) and rules.ignores(path)
        is_erased = by == "version" and _is_erased(txn, take)
        is_absent = isinstance(series, Tracked) and not newest_here(txn.vault, series)
        is_removed = by != "step" and isinstance(series, Slot) and series.removed
        if path == asked or not (is_erased or is_ignored or is_absent or is_removed):
            yield _Choice(txn, series, is_named=path == asked)


def _is_erased(txn: Transaction, take: Version) -> bool:
    return bool(take.purged) or txn.vault.is_thinned(txn.state, take.blake3)


def _is_given_up(choice: _Choice) -> bool:
    """A file with neither its last version nor the chosen one does not hold up its folder."""
    takes = choice.series.current, choice.take
    return not choice.is_named and all(_is_erased(choice.side, take) for take in takes)


def _without_clashes(chosen: list[_Choice]) -> list[_Choice]:
    """Where one name has been both a file and a folder, the later use wins."""
    by_path = {_path(choice.series): choice for choice in chosen}

    def recency(choice: _Choice) -> tuple[bool, str]:
        is_deleted = isinstance(choice.series, Tracked) and choice.series.deleted
        return not (is_deleted and choice.which is None), choice.take.created

    losers = set()
    for path, choice in by_path.items():
        while path := path.rpartition("/")[0]:
            if above := by_path.get(path):
                # An empty folder is no rival of the files that come back into it.
                is_folder = above.take.kind == "folder"
                losers.add(_path((above if is_folder else min(above, choice, key=recency)).series))
    return [choice for choice in chosen if _path(choice.series) not in losers]


def _at(txn: Transaction, chosen: list[_Choice], at: str | int | datetime) -> list[_Choice]:
    is_version = isinstance(at, int) or (isinstance(at, str) and _is_version(at, chosen))
    if len(chosen) == 1 and not isinstance(at, datetime):
        [only] = chosen
        try:
            take = version_of(txn.store, only.side.state, only.series, str(at), txn.survey)
        except NotFound:
            if is_version:
                raise
        else:
            return [only.at(take.version)]
    if is_version or isinstance(at, int):
        if chosen:
            raise Rejected("each file has its own version numbers; for several, give a time")
        return []
    return _without_clashes(_at_time(txn, chosen, *parse_span(at)))


def _at_time(txn: Transaction, chosen: list[_Choice], first: str, last: str) -> list[_Choice]:
    # Only a time needs the logs, which say when takes were made.
    from ..logs.catalog import Catalog, version_at

    catalog = Catalog(txn.store, txn.state)

    def number_then(choice: _Choice) -> int | None:
        if choice.is_private:  # It is dated by its record, and no log names it.
            earlier = (take.version for take in choice.series.versions if take.created <= last)
            return max(earlier, default=None)
        line = catalog.line_of(choice.series)
        return version_at(line, catalog.past, first, last, is_alone=len(chosen) == 1)

    found = [choice.at(number) for choice in chosen if (number := number_then(choice))]
    if chosen and not found:
        raise NotFound(f"nothing at that path had been recorded by {last}")
    return found


def _at_step(chosen: Iterable[_Choice], marks: Mapping[Key, str | None]) -> Iterator[_Choice]:
    for choice in chosen:
        series = choice.series
        kind: Kind = "slot" if isinstance(series, Slot) else "file"
        key: Key = "private" if choice.is_private else kind, series.name
        if take := marked(series, marks[key]) if key in marks else present(series):
            yield choice.at(take.version)


def _is_version(at: str, chosen: list[_Choice]) -> bool:
    """Whether this cannot be a time."""
    is_tag = at == BEST or any(at in choice.series.tags for choice in chosen)
    return is_tag or bool(re.fullmatch("[vV][0-9]+|[0-9]{1,6}|.+@.+", at))


def _restore(txn: Transaction, series: Series, which: str | None) -> Restored:
    if isinstance(series, Slot) and (which == _NAMES_ONLY or (series.vacant and which is None)):
        return _restore_names(txn, series)
    is_thinned = txn.vault.is_thinned(txn.state, series.current.blake3)
    here = (
        newest_here(txn.vault, series) if isinstance(series, Tracked) and not is_thinned else None
    )
    target = pick(series, which or str((here or series.current).version))
    take = target.take
    assert take
    if take.purged:
        raise Rejected(f"{target.label} was purged, so nothing was restored")
    above = (present(txn.state.files.get(folder)) for folder in folders_above(_path(series)))
    if any(each and each.kind == "file" for each in above):
        txn.way.check_above(_path(series))  # It says what to do, if that file is still there.
    if isinstance(series, Slot):
        # Another tool's new take is not something to be undone, unless a version was asked for.
        keep_newest = which is None and new_takes(txn.survey, txn.state, series)
        make_current(txn, series, None if keep_newest else str(take.version))
        if which is None:
            converge(txn, slot_work(series))
        take = series.current
    elif not bring(
        txn, series.name, replace(take, origin="restored", note=f"from v{take.version}")
    ):
        lacking = next(filter(txn.vault.is_absent, take.digests), take.blake3)
        raise txn.vault.unreadable(txn.state, lacking, target.label)
    has_earlier = series.versions[0].version < take.version
    return Restored(_path(series), take.version, _is_planned(txn, series), has_earlier)


def _restore_names(txn: Transaction, slot: Slot) -> Restored:
    """Put back a slot's files, and leave it to `promote` to change which version is current."""
    if slot.removed:
        make_current(txn, slot, None)
    catch_up(txn, slot.name, slot.stem, slot.current.ext)
    if converge(txn, slot_work(slot)):
        raise Damaged(f"a version of {slot.name} has no good copy left; see `ralph-cas verify`")
    planned = (pair for pair in slot.names() if txn.is_planned(pair[0]))
    path, take = next(planned, (slot.path, slot.current))
    return Restored(path, take.version, txn.is_planned(path))


def _is_planned(txn: Transaction, series: Series) -> bool:
    names = [path for path, _ in series.names()] if isinstance(series, Slot) else [series.name]
    return any(map(txn.is_planned, names))


def _path(series: Series) -> str:
    return series.path if isinstance(series, Slot) else series.name


def _is_under(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")
