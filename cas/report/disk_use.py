"""The disk that a project takes, by slot, tracked file and class."""

from msgspec import Struct

from ..model.state import Series, Slot
from ..slots.purge import disk_to_free, plan
from ..store import history, private
from ..store.handle import Store
from ..store.layout import object_path
from ..store.meter import Meter
from .rejected import rejected_takes

_MOST_FILES = 20


class SlotUse(Struct, frozen=True):
    slot: str
    versions: int
    bytes: int
    purgeable_bytes: int


class FileUse(Struct, frozen=True):
    path: str
    versions: int
    bytes: int  # What its states take in the store, without the working file.


class DiskUse(Struct, frozen=True):
    total_bytes: int
    classes: dict[str, int]
    slots: list[SlotUse]
    purgeable_bytes: int  # What `purge --rejected` would free.
    files: list[FileUse] = []  # The tracked files whose history costs most.


def disk_use(store: Store) -> DiskUse:
    """Bytes that several slots or classes share are counted once, under the first of them."""
    state = history.read_state(store)
    meter = Meter(store.root)
    rejected = rejected_takes(store, None, state)
    freeable = disk_to_free(store, state, rejected, plan(state, rejected)[1])
    slots = [
        SlotUse(name, _live(slot), _slot_bytes(meter, slot), freeable[name])
        for name, slot in sorted(state.slots.items())
    ]
    absent = meter.vault.absent()
    files = [
        FileUse(
            path,
            sum(digest not in absent for digest in _digests(tracked)),
            meter.of_stored(_digests(tracked)),
        )
        for path, tracked in sorted(state.files.items())
    ]
    present = (path for path, each in state.files.items() if not each.deleted)
    sealed = (digest for digest, blob in state.objects.items() if blob.sealed)
    classes = {
        "slots": sum(each.bytes for each in slots),
        "tracked": meter.of(present) + sum(each.bytes for each in files),
        "logs": meter.of(state.summary.logs) + meter.of_stored(sealed),
        "rescued": meter.of_stored(state.rescued),
        "private": sum(map(meter.of_tree, private.folders_of(store.root))),
        "unrecorded": meter.of_tree(store.layout.objects) + meter.of_stored(meter.vault.digests()),
        "tmp": meter.of_tree(store.layout.tmp),
        "records": meter.of_tree(store.layout.store),
    }
    slots.sort(key=lambda each: -each.bytes)
    costliest = sorted((each for each in files if each.bytes), key=lambda each: -each.bytes)
    purgeable = max(freeable.total(), 0)
    return DiskUse(sum(classes.values()), classes, slots, purgeable, costliest[:_MOST_FILES])


def _digests(series: Series) -> list[str]:
    return [take.blake3 for take in series.versions if not take.purged]


def _live(series: Series) -> int:
    return len(_digests(series))


def _slot_bytes(meter: Meter, slot: Slot) -> int:
    digests = _digests(slot)
    names = [*(path for path, _ in slot.names()), *map(object_path, digests)]
    return meter.of(names) + meter.of_stored(digests)
