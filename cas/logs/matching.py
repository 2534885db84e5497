"""Which take an entry without a hash is about. Where two answers are possible, there is none.

Other tools log every take under one path, so the path alone says only which line to look in.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime

from ..model.names import split_name
from .claims import Claim
from .takes import NEVER, Past, Take

# A tool writes a file and its entry within this time of each other.
_TOGETHER_S = 5
# An entry may carry the time at which a slow call began.
_LONGEST_CALL_S = 1800


def seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def fits(claim: Claim, take: Take) -> bool:
    file, version = claim.entry.file, take.version
    same_type = not (file and version.ext) or split_name(file)[2] == version.ext
    return same_type and claim.size in (None, version.size)


class Matching:
    """One line's entries of one type against its takes, both oldest first.

    `known` holds the pairs that are settled, and gains the rest; `reasons` says how each was found.
    `changed` says that the working file no longer has the current version's bytes.
    """

    def __init__(
        self,
        claims: Sequence[Claim],
        takes: Sequence[Take],
        known: dict[Claim, Take],
        past: Past,
        changed: bool,
    ) -> None:
        self.reasons: dict[Claim, str] = {}
        self._known, self._takes, self._past = known, takes, past
        self._taken = set(known.values())
        self._makes = claims[0].entry.type == "generation"
        # What was logged after the last take may be about bytes that are not stored yet.
        last = takes[-1].commit if changed else NEVER
        self._claims = [c for c in claims if c in known or past.sealed_in(c) <= last]
        self._by_size()
        if self._makes:
            self._by_time()
        else:
            self._by_lifetime(open_ended=not changed)
        self._by_snapshot()
        self._by_order(self._claims, takes)

    def _open(self) -> tuple[list[Claim], list[Take]]:
        claims = [claim for claim in self._claims if claim not in self._known]
        return claims, [take for take in self._takes if take not in self._taken]

    def _pair(self, claims: Sequence[Claim], takes: Sequence[Take], reason: str) -> None:
        """All of them in order, or none."""
        if len(claims) == len(takes) and all(map(self._is_possible, claims, takes)):
            self._known.update(zip(claims, takes, strict=True))
            self._taken.update(takes)
            self.reasons.update(dict.fromkeys(claims, reason))

    def _is_possible(self, claim: Claim, take: Take) -> bool:
        # Before the store began, a late mtime may only mean that the project was copied.
        time = claim.entry.time
        if time and take.version.origin == "found" and time >= (self._past.started or ""):
            late_s = seconds(take.version.created) - seconds(time)
            if late_s > (_LONGEST_CALL_S if self._makes else 0.001):
                return False
        return fits(claim, take)

    def _by_size(self) -> None:
        claims, takes = self._open()
        groups: dict[int | None, tuple[list[Claim], list[Take]]] = {}
        for take in takes:
            groups.setdefault(take.version.size, ([], []))[1].append(take)
        for claim in claims:
            if claim.size in groups:
                groups[claim.size][0].append(claim)
        for group in groups.values():
            self._pair(*group, "size")

    def _by_time(self) -> None:
        """An entry and a take that are each other's only neighbour in time."""
        claims, takes = self._open()
        claims = [claim for claim in claims if claim.entry.time]
        takes.sort(key=lambda take: take.version.created)
        logged = [seconds(claim.time) for claim in claims]
        made = [seconds(take.version.created) for take in takes]
        for take, moment in zip(takes, made, strict=True):
            near = _near(logged, moment)
            if len(near) == 1 and len(_near(made, logged[near[0]])) == 1:
                self._pair([claims[near[0]]], [take], "time")

    def _by_lifetime(self, *, open_ended: bool) -> None:
        """An entry that only reads a file is about the bytes known to have been there then."""
        takes = sorted(self._takes, key=lambda take: take.version.created)
        for claim in self._open()[0]:
            at = bisect_right(takes, claim.entry.time or "", key=lambda t: t.version.created)
            if at:
                take = takes[at - 1]
                still_there = open_ended and take is self._takes[-1] and not take.line.returns
                if still_there or claim.time <= take.recorded:
                    self._pair([claim], [take], "time")

    def _by_snapshot(self) -> None:
        """Entries go with the takes that the same snapshot found."""
        commits = sorted({take.commit for take in self._takes})
        groups: list[tuple[list[Claim], list[Take]]] = [([], []) for _ in range(len(commits) + 1)]
        for take in self._takes:
            groups[bisect_left(commits, take.commit)][1].append(take)
        for claim in self._claims:
            groups[bisect_left(commits, self._past.sealed_in(claim))][0].append(claim)
        if groups.pop()[0] and not all(claims for claims, _ in groups):
            return  # Here files are recorded before they are logged, so each group is one off.
        for claims, takes in groups:
            if all(take.version.origin == "found" for take in takes):
                self._by_order(claims, takes)

    def _by_order(self, claims: Sequence[Claim], takes: Sequence[Take]) -> None:
        gaps = list(self._gaps(claims, takes))
        for gap in gaps:
            self._pair(*gap, "order")
        # With entries to spare, files were written over: only the newest describes what is there.
        if gaps and len(gaps[-1][0]) > len(gaps[-1][1]) > 0 and gaps[-1][1][-1] is takes[-1]:
            self._pair(gaps[-1][0][-1:], takes[-1:], "order")

    def _gaps(
        self, claims: Sequence[Claim], takes: Sequence[Take]
    ) -> Iterator[tuple[list[Claim], list[Take]]]:
        """The open entries and takes between one settled pair and the next."""
        places = {take: place for place, take in enumerate(takes)}
        start = 0
        waiting: list[Claim] = []
        for claim in claims:
            if claim not in self._known:
                waiting.append(claim)
                continue
            if (end := places.get(self._known[claim], -1)) >= start:
                yield waiting, [take for take in takes[start:end] if take not in self._taken]
                start = end + 1
            waiting = []
        yield waiting, [take for take in takes[start:] if take not in self._taken]


def _near(moments: Sequence[float], moment: float) -> range:
    first = bisect_left(moments, moment - _TOGETHER_S)
    return range(first, bisect_right(moments, moment + _TOGETHER_S))
