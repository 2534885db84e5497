"""References to private files, which the project's own state does not know."""

from ..model.errors import NotFound
from ..model.refs import Target
from ..model.state import State
from ..store.handle import Store
from ..store.private import PrivateHistory
from .lookup import find


def find_private(store: Store, ref: str) -> tuple[State, Target] | None:
    """The private files' state and the version that is meant, if the reference names one."""
    state = PrivateHistory(store.root).state
    for name in (ref, ref.rpartition("@")[0]) if state.objects or state.files else ():
        try:
            find(store, state, name)
        except NotFound:
            continue
        return state, find(store, state, ref)  # A wrong version is an error of its own.
    return None
