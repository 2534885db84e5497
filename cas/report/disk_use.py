"""Real bytes on disk: blocks in use, each inode counted once."""

import os
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from ..model.state import Slot, State
from ..slots.purge import plan
from ..store import files, history
from ..store.handle import Store
from ..store.layout import object_path
from ..store.vault import Vault
from .rejected import rejected_takes


class SlotUse(Struct, frozen=True):
    slot: str
    versions: int
    bytes: int
    purgeable_bytes: int


class DiskUse(Struct, frozen=True):
    total_bytes: int
    classes: dict[str, int]
    slots: list[SlotUse]
    purgeable_bytes: int  # What `purge --rejected` would free.


class _Meter:
    def __init__(self, root: str) -> None:
        self._root = root
        self._counted: set[tuple[int, int]] = set()
        self._stored: set[str] = set()
        self.vault = Vault.of(root)

    def of(self, paths: Iterable[str]) -> int:
        total = 0
        for path in paths:
            status = files.status_of(f"{self._root}/{path}")
            if status and (inode := (status.st_dev, status.st_ino)) not in self._counted:
                self._counted.add(inode)
                total += status.st_blocks * files.BLOCK_BYTES
        return total

    def of_stored(self, digests: Iterable[str]) -> int:
        """The vault's copies."""
        new = set(digests) - self._stored
        self._stored |= new
        return sum(map(self.vault.bytes_on_disk, new))

    def of_tree(self, top: str) -> int:
        """The files below a folder, except those that hold the vault's content."""
        start, content = len(self._root) + 1, set(self.vault.folders())
        walk = (entry for entry in os.walk(top) if entry[0] not in content)
        return self.of(f"{folder[start:]}/{name}" for folder, _, names in walk for name in names)


def disk_use(store: Store) -> DiskUse:
    """Bytes that several slots or classes share are counted once, under the first of them."""
    state = history.read_state(store)
    meter = _Meter(store.root)
    freeable = _purgeable(store, state)
    slots = [
        SlotUse(name, _live(slot), _slot_bytes(meter, slot), freeable[name])
        for name, slot in sorted(state.slots.items())
    ]
    kept = (t.blake3 for each in state.files.values() for t in each.versions if not t.purged)
    present = (path for path, each in state.files.items() if not each.deleted)
    sealed = (digest for digest, blob in state.objects.items() if blob.sealed)
    classes = {
        "slots": sum(each.bytes for each in slots),
        "tracked": meter.of(present) + meter.of_stored(kept),
        "logs": meter.of(state.summary.logs) + meter.of_stored(sealed),
        "rescued": meter.of_stored(state.rescued),
        "unrecorded": meter.of_tree(store.layout.objects) + meter.of_stored(meter.vault.digests()),
        "tmp": meter.of_tree(store.layout.tmp),
        "records": meter.of_tree(store.layout.store),
    }
    slots.sort(key=lambda each: -each.bytes)
    return DiskUse(sum(classes.values()), classes, slots, sum(freeable.values()))


def _live(slot: Slot) -> int:
    return sum(not take.purged for take in slot.versions)


def _slot_bytes(meter: _Meter, slot: Slot) -> int:
    digests = [take.blake3 for take in slot.versions if not take.purged]
    names = [*(path for path, _ in slot.names()), *map(object_path, digests)]
    return meter.of(names) + meter.of_stored(digests)


def _purgeable(store: Store, state: State) -> Counter[str]:
    choice = rejected_takes(store, None, state)
    purge = plan(state, choice)[1]
    copies = {digest: [object_path(digest)] for digest in purge.freed}
    # An object that passes to another slot is replaced by a link to that slot's own copy.
    copies |= {digest: [object_path(digest)] for digest in purge.heirs}
    meter = _Meter(store.root)
    chosen, freed = set(purge.versions), set(purge.freed)
    # An inode that keeps another name frees nothing.
    for name in {name for name, _ in chosen}:
        meter.of(path for path, t in state.slots[name].names() if (name, t.version) not in chosen)
    meter.of(object_path(take.blake3) for _, take in choice.versions if take.blake3 not in copies)
    sizes: Counter[str] = Counter()
    for series, take in choice.versions:
        sizes[series.name] += meter.of(filter(None, (take.file, *copies.get(take.blake3, ()))))
        sizes[series.name] += meter.of_stored(freed & {take.blake3})
    return sizes
