"""Reading a remote's bytes to find damage, and mending its history."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from ..model.chain import valid_prefix
from ..store.files import Tick
from ..store.handle import Progress
from ..store.vault import Mismatch
from . import content, histories
from .backend import Backend
from .content import Inventory, Place
from .decoding import Reader
from .transfers import run_all, ticked

_HASH_AND_LABELS = len('{"hash":"","body":') + 64


def drop_bad_places(
    backend: Backend,
    inventory: Inventory,
    reader: Reader,
    digests: Iterable[str],
    progress: Progress | None,
) -> int:
    """Read each copy of these digests and their bases, and take the wrong ones off the inventory.

    Returns the number of bytes that there were to read.
    """

    def read(group: list[tuple[str, Place]], tick: Tick) -> None:
        for digest, place, stored in content.read_group(backend, group):
            base = reader.content(place.base) if place.base else ()
            if base is None:  # The base may yet be mended, but this copy has not been proved.
                reader.bad.add((digest, place))
                continue
            with suppress(Mismatch):
                deque(reader.decode(digest, place, ticked(stored, tick), base), maxlen=0)

    places: dict[str, list[Place]] = {}
    waiting = list(digests)
    while waiting:
        if (digest := waiting.pop()) not in places:
            places[digest] = reader.places(digest)
            waiting += (place.base for place in places[digest] if place.base)
    groups = content.by_file((d, place) for d, found in places.items() for place in found)
    transfers = [(partial(read, g), sum(place.size for _, place in g)) for g in groups]
    run_all(transfers, progress)
    for digest, place in reader.bad:
        inventory.places[digest].remove(place)
    return sum(size for _, size in transfers)


def history_mends(backend: Backend, ours: bytes, known: int) -> dict[int, bytes]:
    """By offset, the right bytes of each damaged segment that surely held our own records.

    `known` is how much of `ours` the remote was once seen to hold.
    """
    listed = histories.listed(backend)
    if not listed:
        return {}
    found = dict(
        zip((each.start for each in listed), histories.fetch(backend, listed), strict=True)
    )
    sound, head = set(), ""
    for start, data in found.items():
        if _follows(data, head) or _follows(data, histories.head_at(ours, start)):
            sound.add(start)
            if start < known and not ours.startswith(data[: known - start], start):
                return {}  # The remote was started afresh, with another history.
        head = histories.head_at(data, len(data))
        # Records are chained, so where one is ours, all that comes before it is ours too.
        if _is_ours(data, ours, start):
            known = max(known, ours.find(b"\n", start + len(data) - 1) + 1)
        elif (first := data[: data.find(b"\n") + 1]) and ours.startswith(first, start):
            known = max(known, start)
    mends: dict[int, bytes] = {}
    starts = sorted({0, *found})
    for start, end in zip(starts, [*starts[1:], known], strict=True):
        if start in sound:  # What is missing after the last segment is for the push to add.
            start = end if start == starts[-1] else start + len(found[start])
        if start < end <= known:
            mends[start] = ours[start:end]
    return mends


def _follows(data: bytes, head: str) -> bool:
    return bool(data) and valid_prefix(data, head)[1] == len(data)


def _is_ours(data: bytes, ours: bytes, start: int) -> bool:
    """Whether a segment, even if it is cut or has a wrong byte, ends in one of our records."""
    if ours.startswith(data, start):
        return len(data) > _HASH_AND_LABELS
    end = start + len(data)
    if ours[end - 1 : end] != b"\n":
        return False
    line = max(ours.rfind(b"\n", 0, end - 1) + 1, start)
    theirs, body = data[line - start :], _HASH_AND_LABELS
    return theirs[:body] == ours[line:end][:body] or theirs[body:] == ours[line + body : end]
