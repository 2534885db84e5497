"""Which states of tracked files may be dropped to keep to the budget, and in what order."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from .records import Commit, FileChanged, FileDeleted, Version
from .regex import lazy_regex
from .side_files import database_of
from .state import State, Tracked

_EARLIER_STATES_KEPT = 3
# Counters, losses and short hashes, as in ckpt-200.pt, val=0.31.ckpt or run-3fa9/.
_COUNTER = lazy_regex(r"[0-9a-f]{0,64}[0-9][0-9a-f]*(?:\.[0-9]+)?")


def family_of(path: str) -> str:
    """Equal for the names of a series, such as checkpoints that each get a new number."""
    return _COUNTER.sub("\0", path)


class Lifetimes:
    """In which commit each file was first recorded, and in which it was last deleted."""

    def __init__(self, commits: Iterable[Commit], week_ago: str) -> None:
        self.born: dict[str, int] = {}
        self.deleted: dict[str, int] = {}
        self.long_gone: set[str] = set()
        self.changing: Collection[str] = ()
        self._next = 0
        for commit in commits:
            for event in commit.events:
                if isinstance(event, FileChanged):
                    self._appear(event.path)
                elif isinstance(event, FileDeleted):
                    self.deleted[event.path] = self._next
                    if commit.time < week_ago:
                        self.long_gone.add(event.path)
            self._next += 1

    def expect(self, changing: Collection[str], leaving: Iterable[str]) -> None:
        """Look ahead to a commit that gives some files a new state, and deletes others."""
        self.changing = changing
        self.deleted.update(dict.fromkeys(leaving, self._next))
        for path in changing:
            self._appear(path)

    def replaced(self) -> set[str]:
        """The deleted files that were in-between states of a series that went on after them.

        Like a single file, a series keeps its beginning and what its latest deletions took. So a
        folder of numbered files that is deleted at once stays whole.
        """
        families: dict[str, list[str]] = {}
        for path in self.born:
            families.setdefault(family_of(path), []).append(path)
        found: set[str] = set()
        for paths in families.values():
            first, latest = self.born[paths[0]], self.born[paths[-1]]
            gone = {path: self.deleted[path] for path in paths if path in self.deleted}
            earlier = set(sorted(set(gone.values()))[:-_EARLIER_STATES_KEPT])
            found.update(
                path
                for path, at in gone.items()
                if at in earlier and at <= latest and self.born[path] > first
            )
        return found

    def _appear(self, path: str) -> None:
        self.born.setdefault(path, self._next)
        self.deleted.pop(path, None)
        self.long_gone.discard(path)


class Expendable(NamedTuple):
    unwanted: set[str]  # Beyond a rule's `keep_last`. These go whatever the budget.
    by_family: list[list[str]]  # Each family's digests, with the first to go at the end.


def expendable(
    state: State, lives: Lifetimes, keep_last: Callable[[str], int | None]
) -> Expendable:
    """The content that may be thinned. A digest may go only if every state that has it may."""
    needed = {digest for digest, blob in state.objects.items() if blob.slot or blob.sealed}
    needed.update(state.rescued)
    takes = (take for slot in state.slots.values() for take in slot.versions)
    needed.update(source.blake3 for take in takes for source in take.inputs)
    finished = lives.long_gone | lives.replaced()
    wanted: set[str] = set()
    families: dict[str, list[str]] = {}
    for path in sorted(state.files, key=lambda path: lives.born.get(path, 0)):
        if database_of(state, path):  # A side file stays or goes with its database's states.
            continue
        tracked, limit = state.files[path], keep_last(path)
        states = [take for take in tracked.versions if not take.purged]
        staying = [take for take in states if _always_stays(tracked, take)]
        if path not in finished:
            count = (limit or _EARLIER_STATES_KEPT + 1) - (path in lives.changing)
            staying += (states[-count:] if count else []) + ([] if limit else states[:1])
        needed.update(_content(staying))
        wanted.update(_content(states[-(limit or 0) :]))
        families.setdefault(family_of(path), []).extend(_content(states))
    every = {digest for digests in families.values() for digest in digests}
    by_family = [[d for d in _by_worth(each) if d not in needed] for each in families.values()]
    return Expendable(every - wanted - needed, list(filter(None, by_family)))


def _content(states: list[Version]) -> Iterator[str]:
    return (digest for take in states for digest in take.digests)


def _always_stays(tracked: Tracked, take: Version) -> bool:
    is_of_format_1 = take.kind == "file" and take.exact_mode is None
    return is_of_format_1 or take.kind != "file" or take.version in tracked.tags.values()


def _by_worth(digests: list[str]) -> list[str]:
    """A family's states, with those that are most worth keeping first.

    Every second state is worth more, every fourth more still, and all lose worth with age. So the
    states that stay are spread over the whole history, and lie closer together near its end.
    """
    count = len(digests)
    places = sorted(range(1, count + 1), key=lambda at: -(at & -at) / (count + 1 - at))
    return list(dict.fromkeys(digests[at - 1] for at in places))


def in_order(by_family: Iterable[list[str]], costs: Mapping[str, int]) -> Iterator[str]:
    """The order of thinning. Each digest is from the family whose remaining states cost most."""
    families = [[digest for digest in each if costs.get(digest)] for each in by_family]
    heap = [(-sum(costs[d] for d in each), at) for at, each in enumerate(families) if each]
    heapq.heapify(heap)
    while heap:
        total, at = heapq.heappop(heap)
        yield (digest := families[at].pop())
        if families[at]:
            heapq.heappush(heap, (total + costs[digest], at))
