"""The store's takes joined with the logs' entries. Every report reads this one join."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby

from ..model.clock import timestamp
from ..model.names import kind_of
from ..model.records import Commit
from ..model.refs import slot_of_path
from ..model.state import Series, Slot, State
from ..model.times import format_time
from ..store import files, history
from ..store.handle import Store
from ..tools.formats.logged_paths import project_path
from . import names
from .claims import Certainty, Claim, claim_of
from .matching import Matching, fits
from .reading import Reader
from .rows import Row, stated_cost
from .takes import NEVER, Line, Past, Take, lines_of

_BEFORE_ALL = "0001-01-01T00:00:00.000Z"


class Catalog:
    def __init__(
        self, store: Store, state: State, commits: Iterable[tuple[str, Commit]] | None = None
    ) -> None:
        self.store, self.state = store, state
        # Many rows name few paths.
        self.path_of = lru_cache(4096)(partial(project_path, store.root))
        self.line_at = lru_cache(4096)(self._line_at)
        self.reader = Reader(store.root, store.warn)
        self.past = Past(history.read_commits(store.root) if commits is None else commits)
        self.slots, self.files = lines_of(state, self.past)
        self.holders: dict[str, list[Take]] = {}
        for take in self.takes():
            self.holders.setdefault(take.version.blake3, []).append(take)
        self._by_last_part: dict[str, list[Line]] = {}
        for name, line in self.slots.items():
            self._by_last_part.setdefault(name.rpartition("/")[2], []).append(line)

        self.calls = list(self._claims(self._priced(self.reader.rows(names.GENERATIONS))))
        # Other logs have a reader of their own, so that their bad lines are not counted as calls.
        self.other_reader = Reader(store.root, store.warn)
        self.research = list(self.other_reader.rows(names.EXPERIMENTS))
        self.assets = list(self._claims(self.other_reader.rows(names.USER_ASSETS)))
        self.evals = list(self._claims(row for row in self.research if row.type == "eval"))
        self.take_of: dict[Claim, Take] = {}
        for claims in (self.calls, self.assets, self.evals):
            self._match([claim for claim in claims if not claim.entry.failed])
        for line in self.lines():
            _date(line, self.past)

    def finish(self) -> None:
        self.reader.finish()
        self.other_reader.finish()

    def lines(self) -> Iterator[Line]:
        yield from self.slots.values()
        yield from self.files.values()

    def takes(self) -> Iterator[Take]:
        return (take for line in self.lines() for take in line.takes)

    def line_of(self, series: Series) -> Line:
        return (self.slots if isinstance(series, Slot) else self.files)[series.name]

    def _line_at(self, path: str) -> Line | None:
        slot = slot_of_path(self.state, path)
        return self.slots[slot.name] if slot else self.files.get(path)

    def line_named(self, slot: str) -> Line | None:
        alike = self._by_last_part.get(slot, [])
        return self.slots.get(slot) or (alike[0] if len(alike) == 1 else None)

    def _priced(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.cost is None and stated_cost(row.fields) is not None:
                self.reader.remark_on_cost(row.line)
            yield row

    def _claims(self, rows: Iterable[Row]) -> Iterator[Claim]:
        time = _BEFORE_ALL
        for row in rows:
            claim = claim_of(row, time, self.path_of)
            time = claim.time
            yield claim

    def line_for(self, claim: Claim) -> Line | None:
        entry = claim.entry
        if entry.file and (line := self.line_at(entry.file)):
            return line
        line = self.line_named(entry.slot) if entry.slot and not entry.file else None
        if line and isinstance(slot := line.series, Slot) and claim.digest is None:
            # A call about a slot, such as an analysis of it, makes no take.
            return line if entry.kind in (None, slot.kind, kind_of(slot.current.ext)) else None
        return line

    def _match(self, claims: list[Claim]) -> None:
        by_line: dict[Line | None, list[Claim]] = {}
        for claim in sorted(claims, key=lambda claim: claim.time):
            by_line.setdefault(self.line_for(claim), []).append(claim)
        for line, own in by_line.items():
            known = self._by_hash(own, line)
            for claim, take in known.items():
                self._credit(claim, take, "recorded", "hash")
            if line:
                self._infer(line, [c for c in own if c in known or not c.digest], known)
                line.unmatched += (claim for claim in own if claim not in self.take_of)

    def _by_hash(self, claims: list[Claim], line: Line | None) -> dict[Claim, Take]:
        known = {c: take for c in claims if (take := self._with_hash(c, line))}
        newest = {take: claim for claim, take in known.items()}
        # Entries that are filled in afterwards all get the hash of the file as it is by then.
        return {
            claim: take
            for claim, take in known.items()
            if claim is newest[take]
            or claim.version == take.version.version
            or claim.time >= take.version.created
        }

    def _with_hash(self, claim: Claim, line: Line | None) -> Take | None:
        digest = claim.digest or ""
        twins = (line and line.by_digest.get(digest)) or self.holders.get(digest)
        if not twins or claim.size not in (None, twins[0].version.size):
            return None
        numbered = twins[0].line.by_number
        stated = numbered.get(claim.version) if isinstance(claim.version, int) else None
        if stated and stated.version.blake3 == digest:
            return stated
        if twins[0].line is not line:
            return twins[0]
        sealed = self.past.sealed_in(claim)
        return twins[max(bisect_right(twins, sealed, key=lambda take: take.commit) - 1, 0)]

    def _infer(self, line: Line, claims: list[Claim], known: dict[Claim, Take]) -> None:
        for claim in claims:
            named = line.by_file.get(claim.entry.file or "")
            if named and claim not in known and fits(claim, named):
                known[claim] = named
                self._credit(claim, named, "inferred", "name")
        if len(known) < len(claims):
            matching = Matching(claims, line.takes, known, self.past, self._is_changed(line))
            for claim, reason in matching.reasons.items():
                self._credit(claim, known[claim], "inferred", reason)

    def _is_changed(self, line: Line) -> bool:
        status = files.status_of(self.store.path(line.path))
        if status is None or line.current is None:
            return True
        last = max([line.takes[-1].recorded, *(time for time, _ in line.returns)])
        rewritten = timestamp(max(status.st_mtime, 0)) > last
        if status.st_size == line.current.size and rewritten and files.is_file(status):
            return (
                files.hash_file(self.store.path(line.path), status.st_size) != line.current.blake3
            )
        return status.st_size != line.current.size

    def _credit(self, claim: Claim, take: Take, certainty: Certainty, reason: str) -> None:
        self.take_of[claim] = take
        take.claims.append(claim)
        claim.entry.ref, claim.entry.match, claim.entry.matched_by = take.ref, certainty, reason


def _date(line: Line, past: Past) -> None:
    """Give each take the time that is shown for it, and the time from which it was current."""
    following: Take | None = None
    for take in reversed(line.takes):
        logged = next((claim.entry.time for claim in take.calls if claim.entry.time), None)
        take.time = logged or take.version.created
        # Copying a project dates its files too late, and in any order. So of takes that were
        # found together, each is dated before the next. Takes recorded apart keep their dates.
        if following and following.commit == take.commit and not logged:
            take.time = min(take.time, _just_before(following.time))
        following = take
    earliest = ""
    for commit, together in groupby(line.takes, key=lambda take: take.commit):
        takes = list(together)
        latest = past.ordered_times[commit] if commit != NEVER else takes[-1].recorded
        for take in takes:
            # A take was made after the one before it was recorded, whatever its date says.
            take.since = take.time if earliest <= take.time <= latest else latest
        earliest = latest


def _just_before(time: str) -> str:
    if time <= _BEFORE_ALL:
        return time
    return format_time(datetime.fromisoformat(time) - timedelta(milliseconds=1))
