"""Joining the stored versions with the log entries that describe them. Every report reads this.

An entry with a hash names its take exactly. Other tools log every take under one path and with no
hash, so `Matching` infers the take from size, time and order, and gives no answer where two are
possible.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby

from ..model.clock import timestamp
from ..model.errors import Rejected
from ..model.names import kind_of, split_name
from ..model.records import Commit
from ..model.refs import slot_of_path
from ..model.state import Series, Slot, State
from ..model.times import format_time
from ..store import files, history
from ..store.handle import Store
from ..store.vault import Vault
from ..tools.formats.logged_paths import project_path
from ..tools.formats.ml_ralph_log import SCORE_TYPE
from . import names
from .reading import Reader, Row, stated_cost
from .takes import NEVER, Certainty, Change, Line, Mention, Past, Take, lines_of, mention_of

_BEFORE_ALL = "0001-01-01T00:00:00.000Z"

# A tool writes a file and its entry within this time of each other.
_TOGETHER_S = 5
# An entry may carry the time at which a slow call began.
_LONGEST_CALL_S = 1800


class Catalog:
    def __init__(
        self, store: Store, state: State, commits: Iterable[tuple[str, Commit]] | None = None
    ) -> None:
        self.store, self.state = store, state
        self.vault = Vault.of(store.root)
        # Many rows name few paths.
        self._logged_path = lru_cache(4096)(partial(project_path, store.root))
        self.line_at = lru_cache(4096)(self._line_at)
        self.reader = Reader(store.root, store.warn, state)
        self.renames = self.reader.renames
        self.past = Past(history.read_commits(store.root) if commits is None else commits)
        self.slots, self.files = lines_of(state, self.past)
        self.holders: dict[str, list[Take]] = {}
        for take in self.takes():
            self.holders.setdefault(take.version.blake3, []).append(take)
        self._by_last_part: dict[str, list[Line]] = {}
        for name, line in self.slots.items():
            called = (name, *(former.name for former in state.slots[name].former))
            for part in {each.rpartition("/")[2] for each in called}:
                self._by_last_part.setdefault(part, []).append(line)

        self.calls = list(self._mentions(self._priced(self.reader.rows(names.GENERATIONS))))
        # Other logs have a reader of their own, so that their bad lines are not counted as calls.
        self.other_reader = Reader(store.root, store.warn, state)
        self.research = list(self.other_reader.rows(names.EXPERIMENTS))
        self.assets = list(self._mentions(self.other_reader.rows(names.USER_ASSETS)))
        self.evals = list(self._mentions(row for row in self.research if row.type == SCORE_TYPE))
        self.take_of: dict[Mention, Take] = {}
        for mentions in (self.calls, self.assets, self.evals):
            self._match([mention for mention in mentions if not mention.entry.failed])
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

    def path_of(self, text: str, time: str | None = None) -> str | None:
        """Where the file that was logged so at that time is now."""
        path = self._logged_path(text)
        return self.renames.path(path, time) if path and self.renames else path

    def _line_at(self, path: str) -> Line | None:
        slot = slot_of_path(self.state, path)
        return self.slots[slot.name] if slot else self.files.get(path)

    def line_named(self, slot: str, time: str | None = None) -> Line | None:
        slot = self.renames.name(slot, time)
        alike = self._by_last_part.get(slot, [])
        return self.slots.get(slot) or (alike[0] if len(alike) == 1 else None)

    def _priced(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.cost is None and stated_cost(row.fields) is not None:
                self.reader.remark_on_cost(row.line)
            yield row

    def _mentions(self, rows: Iterable[Row]) -> Iterator[Mention]:
        time = _BEFORE_ALL
        for row in rows:
            mention = mention_of(row, time, self._logged_path)
            time, entry = mention.time, mention.entry
            if renames := self.renames:
                entry.file = entry.file and renames.path(entry.file, time)
                entry.slot = entry.slot and renames.name_of_take(entry.slot, time, mention.digest)
                inferred = mention.inferred_slot
                mention.inferred_slot = inferred and renames.name(inferred, time)
            yield mention

    def line_for(self, mention: Mention) -> Line | None:
        entry = mention.entry
        if entry.file and (line := self.line_at(entry.file)):
            return line
        line = self.line_named(entry.slot) if entry.slot and not entry.file else None
        if line and isinstance(slot := line.series, Slot) and mention.digest is None:
            # A call about a slot, such as an analysis of it, makes no take.
            return line if entry.kind in (None, slot.kind, kind_of(slot.current.ext)) else None
        return line

    def _match(self, mentions: list[Mention]) -> None:
        by_line: dict[Line | None, list[Mention]] = {}
        for mention in sorted(mentions, key=lambda mention: mention.time):
            by_line.setdefault(self.line_for(mention), []).append(mention)
        for line, own in by_line.items():
            known = self._by_hash(own, line)
            for mention, take in known.items():
                self._credit(mention, take, "recorded", "hash")
            if line:
                self._infer(line, [c for c in own if c in known or not c.digest], known)
                line.unmatched += (mention for mention in own if mention not in self.take_of)

    def _by_hash(self, mentions: list[Mention], line: Line | None) -> dict[Mention, Take]:
        known = {c: take for c in mentions if (take := self._with_hash(c, line))}
        newest = {take: mention for mention, take in known.items()}
        # Entries that are filled in afterwards all get the hash of the file as it is by then.
        return {
            mention: take
            for mention, take in known.items()
            if mention is newest[take]
            or mention.version == take.version.version
            or mention.time >= take.version.created
        }

    def _with_hash(self, mention: Mention, line: Line | None) -> Take | None:
        digest = mention.digest or ""
        same_bytes = (line and line.by_digest.get(digest)) or self.holders.get(digest)
        if not same_bytes or mention.size not in (None, same_bytes[0].version.size):
            return None
        numbered = same_bytes[0].line.by_number
        stated = numbered.get(mention.version) if isinstance(mention.version, int) else None
        if stated and stated.version.blake3 == digest:
            return stated
        if same_bytes[0].line is not line:
            return same_bytes[0]
        sealed = self.past.sealed_in(mention)
        return same_bytes[
            max(bisect_right(same_bytes, sealed, key=lambda take: take.commit) - 1, 0)
        ]

    def _infer(self, line: Line, mentions: list[Mention], known: dict[Mention, Take]) -> None:
        for mention in mentions:
            named = line.by_file.get(mention.entry.file or "")
            if named and mention not in known and fits(mention, named):
                known[mention] = named
                self._credit(mention, named, "inferred", "name")
        if len(known) < len(mentions):
            matching = Matching(mentions, line.takes, known, self.past, self._is_changed(line))
            for mention, reason in matching.reasons.items():
                self._credit(mention, known[mention], "inferred", reason)

    def _is_changed(self, line: Line) -> bool:
        status = files.status_of(self.store.path(line.path))
        if isinstance(line.series, Slot) and line.series.removed:
            return status is not None  # `rm` records the last take before it removes the file.
        if status is None or line.current is None:
            return True
        last = max([line.takes[-1].recorded, *(time for time, _ in line.returns)])
        rewritten = timestamp(max(status.st_mtime, 0)) > last
        if status.st_size == line.current.size and rewritten and files.is_file(status):
            return (
                files.hash_file(self.store.path(line.path), status.st_size) != line.current.blake3
            )
        return status.st_size != line.current.size

    def _credit(self, mention: Mention, take: Take, certainty: Certainty, reason: str) -> None:
        self.take_of[mention] = take
        take.mentions.append(mention)
        mention.entry.ref, mention.entry.match, mention.entry.matched_by = (
            take.ref,
            certainty,
            reason,
        )


def _date(line: Line, past: Past) -> None:
    """Give each take the time that is shown for it, and the time from which it was current."""
    following: Take | None = None
    for take in reversed(line.takes):
        logged = next((mention.entry.time for mention in take.calls if mention.entry.time), None)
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


def seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def fits(mention: Mention, take: Take) -> bool:
    file, version = mention.entry.file, take.version
    same_type = not (file and version.ext) or split_name(file)[2] == version.ext
    return same_type and mention.size in (None, version.size)


class Matching:
    """Pairs the entries of one type with the takes of one slot or file. Both are oldest first.

    `known` holds the pairs found so far and gains the rest, and `reasons` says how each was found.
    `changed` means that the working file no longer has the current version's bytes.
    """

    def __init__(
        self,
        mentions: Sequence[Mention],
        takes: Sequence[Take],
        known: dict[Mention, Take],
        past: Past,
        changed: bool,
    ) -> None:
        self.reasons: dict[Mention, str] = {}
        self._known, self._takes, self._past = known, takes, past
        self._taken = set(known.values())
        self._makes = mentions[0].entry.type == "generation"
        # What was logged after the last take may be about bytes that are not stored yet.
        last = takes[-1].commit if changed else NEVER
        self._mentions = [c for c in mentions if c in known or past.sealed_in(c) <= last]
        self._by_size()
        if self._makes:
            self._by_time()
        else:
            self._by_lifetime(open_ended=not changed)
        self._by_snapshot()
        self._by_order(self._mentions, takes)

    def _open(self) -> tuple[list[Mention], list[Take]]:
        mentions = [mention for mention in self._mentions if mention not in self._known]
        return mentions, [take for take in self._takes if take not in self._taken]

    def _pair(self, mentions: Sequence[Mention], takes: Sequence[Take], reason: str) -> None:
        """Pair these entries and takes in order, but only if every pair is possible."""
        if len(mentions) == len(takes) and all(map(self._is_possible, mentions, takes)):
            self._known.update(zip(mentions, takes, strict=True))
            self._taken.update(takes)
            self.reasons.update(dict.fromkeys(mentions, reason))

    def _is_possible(self, mention: Mention, take: Take) -> bool:
        # Before the store began, a late mtime may only mean that the project was copied.
        time = mention.entry.time
        if time and take.version.origin == "found" and time >= (self._past.started or ""):
            late_s = seconds(take.version.created) - seconds(time)
            if late_s > (_LONGEST_CALL_S if self._makes else 0.001):
                return False
        return fits(mention, take)

    def _by_size(self) -> None:
        mentions, takes = self._open()
        groups: dict[int | None, tuple[list[Mention], list[Take]]] = {}
        for take in takes:
            groups.setdefault(take.version.size, ([], []))[1].append(take)
        for mention in mentions:
            if mention.size in groups:
                groups[mention.size][0].append(mention)
        for group in groups.values():
            self._pair(*group, "size")

    def _by_time(self) -> None:
        """Pair an entry and a take if each is the only one that is close in time to the other."""
        mentions, takes = self._open()
        mentions = [mention for mention in mentions if mention.entry.time]
        takes.sort(key=lambda take: take.version.created)
        logged = [seconds(mention.time) for mention in mentions]
        made = [seconds(take.version.created) for take in takes]
        for take, moment in zip(takes, made, strict=True):
            near = _near(logged, moment)
            if len(near) == 1 and len(_near(made, logged[near[0]])) == 1:
                self._pair([mentions[near[0]]], [take], "time")

    def _by_lifetime(self, *, open_ended: bool) -> None:
        """Pair an entry that only reads a file with the version that the file held at its time."""
        takes = sorted(self._takes, key=lambda take: take.version.created)
        for mention in self._open()[0]:
            at = bisect_right(takes, mention.entry.time or "", key=lambda t: t.version.created)
            if at:
                take = takes[at - 1]
                still_there = open_ended and take is self._takes[-1] and not take.line.returns
                if still_there or mention.time <= take.recorded:
                    self._pair([mention], [take], "time")

    def _by_snapshot(self) -> None:
        """Entries go with the takes that the same snapshot found."""
        commits = sorted({take.commit for take in self._takes})
        groups: list[tuple[list[Mention], list[Take]]] = [([], []) for _ in range(len(commits) + 1)]
        for take in self._takes:
            groups[bisect_left(commits, take.commit)][1].append(take)
        for mention in self._mentions:
            groups[bisect_left(commits, self._past.sealed_in(mention))][0].append(mention)
        if groups.pop()[0] and not all(mentions for mentions, _ in groups):
            return  # Here files are recorded before they are logged, so each group is one off.
        for mentions, takes in groups:
            if all(take.version.origin == "found" for take in takes):
                self._by_order(mentions, takes)

    def _by_order(self, mentions: Sequence[Mention], takes: Sequence[Take]) -> None:
        gaps = list(self._gaps(mentions, takes))
        for gap in gaps:
            self._pair(*gap, "order")
        # With entries to spare, files were written over: only the newest describes what is there.
        if gaps and len(gaps[-1][0]) > len(gaps[-1][1]) > 0 and gaps[-1][1][-1] is takes[-1]:
            self._pair(gaps[-1][0][-1:], takes[-1:], "order")

    def _gaps(
        self, mentions: Sequence[Mention], takes: Sequence[Take]
    ) -> Iterator[tuple[list[Mention], list[Take]]]:
        """The unpaired entries and takes that lie between one known pair and the next."""
        places = {take: place for place, take in enumerate(takes)}
        start = 0
        waiting: list[Mention] = []
        for mention in mentions:
            if mention not in self._known:
                waiting.append(mention)
                continue
            if (end := places.get(self._known[mention], -1)) >= start:
                yield waiting, [take for take in takes[start:end] if take not in self._taken]
                start = end + 1
            waiting = []
        yield waiting, [take for take in takes[start:] if take not in self._taken]


def _near(moments: Sequence[float], moment: float) -> range:
    first = bisect_left(moments, moment - _TOGETHER_S)
    return range(first, bisect_right(moments, moment + _TOGETHER_S))


def version_at(line: Line, past: Past, first: str, last: str, *, is_alone: bool) -> int | None:
    """The version that is printed with a time from `first` to `last`, else the one current then.

    None means that the file was absent. One millisecond can belong to several versions, as when
    they were recorded together. That is refused if the file `is_alone` in what was asked for;
    among several files the time means a state of the project, so the last version counts.
    """
    series = line.series
    changes = past.changes.get((type(series), series.name), [])
    shown = [c for c in changes if any(first <= time <= last for time in _shown(line, past, c))]
    # `ls --json` and the manifest give a file's own date, which several takes may share.
    dated = {version.version for version in series.versions if first <= version.created <= last}
    created = [c for c in changes if c.version in dated and not c.is_promotion]
    recorded = [change for change in changes if first <= past.times[change.commit] <= last]
    if first == last and (exact := shown or created or recorded):
        versions = [version for c in exact if c.version and (version := series.find(c.version))]
        if is_alone and len({version.blake3 for version in versions}) > 1:
            numbers = ", ".join(f"v{number}" for number in sorted({v.version for v in versions}))
            raise Rejected(f"{numbers} of {series.name} share that time; give --at one of them")
        return exact[-1].version
    printed = {*shown, *created, *recorded}
    candidates = printed or {c for c in changes if _since(line, past, c, changes[0]) <= last}
    return next((change.version for change in reversed(changes) if change in candidates), None)


def _shown(line: Line, past: Past, change: Change) -> list[str]:
    """The times that `show` and the log give for a change."""
    version = line.series.find(change.version) if change.version else None
    if version is None or change.is_promotion:
        return [past.times[change.commit]]
    take = line.by_number[version.version]
    if take.version.version != version.version:
        return [version.created]
    return [take.time, *filter(None, (mention.entry.time for mention in take.calls))]


def _since(line: Line, past: Past, change: Change, first: Change) -> str:
    """The time from which a change held. A file's first change holds only from its recording."""
    take = line.by_number.get(change.version or 0)
    if take and take.commit == change.commit != first.commit and not change.is_promotion:
        return take.since
    return past.ordered_times[change.commit]
