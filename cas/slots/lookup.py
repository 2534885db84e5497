"""References as typed, where a path may be relative to the folder that was current at opening."""

import os
import re

from ..model.errors import NotFound, Rejected
from ..model.refs import Target, as_version, resolve
from ..model.renames import Renames
from ..model.state import Series, Slot, State
from ..store import history
from ..store.handle import Store
from ..store.private import PrivateHistory

BEST = "best"  # The version with the best score, unless a tag has this name.
# `a@=v2` is version 2 even where a file called a.v2.png holds another take.
_NUMBER_ALONE = re.compile("@=(?=[vV]?[0-9]+$)")


def project_relative(store: Store, text: str) -> str | None:
    """A path as the user gave it, from the project's root; None if it lies outside."""
    if "\0" in text:
        return None
    folder, name = os.path.split(os.path.normpath(store.as_typed(text)))
    path = os.path.join(os.path.realpath(folder), name)
    if path == store.root:
        return ""
    return path.removeprefix(f"{store.root}/") if path.startswith(f"{store.root}/") else None


def working_path(store: Store, text: str) -> str:
    """The same, but taken from the root when that folder is not in the project."""
    inside = project_relative(store, text)
    if inside is not None:
        return inside
    return "" if (path := os.path.normpath(text)) == "." else path


def find(store: Store, state: State, ref: str) -> Target:
    path = working_path(store, ref)
    try:
        return resolve(state, ref, [path] if path else [])
    except NotFound:
        name, _, which = ref.rpartition("@")
        if name and which == BEST and (series := find(store, state, name).series):
            return best_version(store, state, series)
        if (plain := _NUMBER_ALONE.sub("@", ref)) == ref:
            raise
    return find(store, state, plain)


def owner_path(store: Store, ref: str) -> str | None:
    """For `history`: where the steps of the slot or file that a reference belongs to are listed."""
    state, path = history.read_state(store), working_path(store, ref)
    if os.path.isdir(store.path(path)):
        return None
    renames = Renames(state)
    for present in {renames.name(ref), renames.path(path)} - {ref, path}:
        ref = present
    try:
        series = as_version(state, find(store, state, ref)).series
    except NotFound:
        if "@" in ref and not os.path.lexists(store.path(path)):
            raise
        return None
    return store.path(series.name) if series else None


def best_version(store: Store, state: State, series: Series) -> Target:
    """Of all references, only this one needs the logs."""
    from ..logs.catalog import Catalog
    from ..logs.scores import Scoreboard

    catalog = Catalog(store, state)
    catalog.finish()
    return Scoreboard(catalog).best_version(series)


def slots_meant(store: Store, state: State, ref: str, command: str) -> tuple[list[Slot], bool]:
    """For `rm` and `mv`: one slot or those in a folder, and whether it is a folder.

    A folder is given as a path, or as the start of its slots' names.
    """
    path, start = f"{working_path(store, ref)}/", f"{ref.rstrip('/')}/"
    if ref not in state.slots:
        present = (slot for slot in state.slots.values() if not slot.removed)
        if found := [s for s in present if s.stem.startswith(path) or s.name.startswith(start)]:
            return found, True
    target = find(store, state, ref)
    if not isinstance(target.series, Slot):
        verb = "deleted" if command == "rm" else "moved"
        raise Rejected(f"{ref} is not a slot; a tracked file is {verb} like any other file")
    if target.exact:
        purge = "`ralph-cas purge` deletes that, and " if command == "rm" else ""
        raise Rejected(
            f"{ref} is one version; {purge}`ralph-cas {command} {target.series.name}` "
            f"{'removes' if command == 'rm' else 'renames'} the whole slot"
        )
    return [target.series], False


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
