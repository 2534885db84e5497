"""Reading a remote's bytes to find damage, and mending its history."""

from collections.abc import Mapping
from functools import partial

from blake3 import blake3

from ..model.chain import valid_prefix
from ..store.files import Tick
from ..store.handle import Progress
from . import content, histories
from .backend import Backend
from .content import Inventory, Place
from .transfers import run_all

_HASH_AND_LABELS = len('{"hash":"","body":') + 64


def bad_places(
    backend: Backend, inventory: Inventory, sizes: Mapping[str, int], progress: Progress | None
) -> list[tuple[str, Place]]:
    """Every copy of these digests whose bytes are wrong."""
    bad: list[tuple[str, Place]] = []

    def read(group: list[tuple[str, Place]], tick: Tick) -> None:
        for each, (digest, chunks) in zip(group, content.read_group(backend, group), strict=True):
            hasher = blake3()
            for chunk in chunks:
                hasher.update(chunk)
                tick(len(chunk))
            if hasher.hexdigest() != digest:
                bad.append(each)

    wanted = ((d, place) for d, size in sizes.items() for place in inventory.find(d, size))
    groups = content.by_file(wanted)
    run_all([(partial(read, g), sum(place.size for _, place in g)) for g in groups], progress)
    return bad


def history_mends(backend: Backend, ours: bytes, known: int) -> dict[int, bytes]:
    """The right bytes of damaged segments, by offset, where they are surely from our history.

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
        # One record of ours in its place vouches for all that comes before it.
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
