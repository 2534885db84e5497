"""What has not been pushed, as far as can be told without the network."""

from msgspec import Struct

from ..model.chain import decode_records
from ..model.fold import fold
from ..store import history, journal
from ..store.handle import Store
from . import marks
from .in_force import in_force
from .withholding import secret_digests


class Unpushed(Struct, frozen=True):
    remote: str
    commits: int
    bytes: int


def unpushed(store: Store) -> list[Unpushed]:
    """One for each remote, with zeros where it has everything."""
    state = history.load(store.root).state
    settings = in_force(store.root, state)
    if not settings.remotes:
        return []
    data = journal.scan(store.root).data
    kept_back = set() if settings.push_secrets else secret_digests(state)
    found = []
    for name, remote in settings.remotes.items():
        mark = marks.load(store.root, remote.url)
        covered = mark.covered(data) if mark else 0
        there = fold(decode_records(data[:covered])) if covered < len(data) else state
        digests = state.objects.keys() - there.objects.keys() - kept_back
        size = sum(state.objects[digest].size for digest in digests)
        found.append(Unpushed(name, data.count(b"\n", covered), size))
    return found
