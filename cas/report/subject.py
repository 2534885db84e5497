"""What a reference means to a report: a stored version, or any file on disk by its hash."""

import os

from msgspec import Struct

from ..model.errors import NotFound, Rejected
from ..model.names import is_digest
from ..model.refs import Target, holders
from ..model.state import State
from ..slots.lookup import find, project_relative
from ..store import files
from ..store.handle import Store


class Subject(Struct, frozen=True):
    blake3: str
    target: Target | None  # What the store knows by that name.
    file: str | None = None  # The file that was hashed.


def subject(store: Store, state: State, ref: str) -> Subject:
    """A slot's name comes before a file that happens to be called the same."""
    places = () if ref in state.slots else (store.as_typed(ref), store.path(ref))
    file = next(filter(os.path.isfile, places), None)
    target = None
    try:
        target = find(store, state, ref)
    except NotFound:
        if is_digest(ref.lower()) and holders(state, ref.lower()):  # It was purged.
            target = Target(ref.lower())
        elif os.path.isdir(store.as_typed(ref)):
            raise Rejected(f"{ref} is a folder; `ralph-cas ls` lists what is kept") from None
        elif file is None:
            raise
    except Rejected:  # The name could mean several things, and the file means one.
        if file is None:
            raise
    if file is None:
        assert target
        return Subject(target.blake3, target)
    if target and (target.series is None or project_relative(store, file) is None):
        target = None  # Another folder's file, which only shares a name with one of ours.
    return Subject(files.hash_file(file, os.stat(file).st_size), target, file)
