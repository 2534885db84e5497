"""Planning the removals that a purge has recorded."""

from ..model.records import Purged
from ..store.layout import object_path, vault_path
from .settle import settle
from .transaction import Transaction


def erase(txn: Transaction, purge: Purged) -> None:
    """Only the recorded bytes go. Anything else found under their names is rescued."""
    state = txn.state
    doomed: list[tuple[str, str]] = []
    numbers: dict[str, list[int]] = {}
    for name, number in purge.versions:
        numbers.setdefault(name, []).append(number)
    for name, chosen in numbers.items():
        slot = state.slots[name]
        in_use = {path for path, _ in slot.names()}
        takes = map(slot.find, chosen)
        doomed += [(t.file, t.blake3) for t in takes if t and t.file and t.file not in in_use]
    for path, _ in doomed:
        txn.plan.check_name(path)
    for digest in (*purge.freed, *purge.heirs):
        blob = state.objects.get(digest)
        if blob is None or blob.slot is None:
            doomed.append((object_path(digest), digest))
        if blob is None:
            doomed.append((vault_path(digest), digest))
    found = [(seen, digest) for path, digest in doomed if (seen := txn.survey.look(path))]
    for seen, digest in found:
        if seen.digest != digest:
            txn.rescue(seen)
        elif digest in state.objects:
            txn.keep(seen)  # Another record still needs these bytes.
    for seen, digest in found:
        if seen.path != vault_path(digest) or digest not in state.objects:
            txn.remove(seen)
    for digest, heir in purge.heirs.items():
        if heir:
            txn.claimed.add(digest)
            settle(txn, state.slots[heir], {digest})
