"""What one step changed, line by line where a file is text."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from msgspec import Struct

from ..model.errors import CasError
from ..model.records import Version
from ..model.refs import Target
from ..model.state import Series, State
from ..model.steps import Change, marked, path_of, series_of
from ..model.text import printable
from ..remote.withholding import is_secret
from ..slots import get
from ..steps.history import find_step
from ..store import history
from ..store.handle import Store
from ..store.vault import Vault
from .diff import MAX_TEXT_BYTES, NOT_TEXT, TOO_LARGE, as_text
from .patches import unified
from .secrets import hidden_digests

_Read = Callable[[Target], bytes]


class FileDiff(Struct, frozen=True):
    path: str
    change: Literal["added", "changed", "deleted"]
    patch: str | None
    no_patch: str | None  # Why the lines are not compared.


class _NoPatch(Exception):
    pass


def diff_step(store: Store, number: int) -> list[FileDiff]:
    state = history.read_state(store)
    hidden = hidden_digests(store.root, state)
    read = partial(get.read, store, state, vault=Vault.of(store.root))
    found = []
    for change in find_step(store.root, number).changes:
        path, patch, reason = path_of(state, change), None, None
        try:
            patch = _patch(read, state, change, path, hidden)
        except (_NoPatch, CasError) as error:
            reason = str(error)
        found.append(FileDiff(path, change.verb, patch, reason))
    return sorted(found, key=lambda each: each.path)


def _patch(read: _Read, state: State, change: Change, path: str, hidden: set[str]) -> str:
    if change.kind == "log":
        raise _NoPatch("a log, which `ralph-cas log` reads")
    if change.kind == "folder":
        raise _NoPatch(f"mode {change.before} -> {change.after}")
    if change.kind == "move":
        raise _NoPatch("the slot was renamed")
    if change.kind == "missing":
        raise _NoPatch("its recorded content did not change")
    series = series_of(state, (change.kind, change.name))
    if change.kind == "private" or is_secret(path) or series is None:
        raise _NoPatch("it may hold secrets, so its lines are not shown")
    old, new = takes = [_version(series, each) for each in (change.before, change.after)]
    if any(take and take.blake3 in hidden for take in takes):
        raise _NoPatch("it may hold secrets, so its lines are not shown")
    if any(take and take.kind == "folder" for take in takes):
        raise _NoPatch("an empty folder")
    if old and new and old.blake3 == new.blake3 and old.own_mode != new.own_mode:
        raise _NoPatch(f"mode {old.own_mode:o} -> {new.own_mode:o}")
    texts = [_text(read, Target(take.blake3, series, take)) if take else "" for take in takes]
    names = [
        f"{side}/{printable(path)}" if take else "/dev/null"
        for side, take in zip("ab", takes, strict=True)
    ]
    return unified(texts[0], texts[1], names[0], names[1])


def _version(series: Series, mark: str | None) -> Version | None:
    take = marked(series, mark)
    if mark and (take is None or take.purged):
        raise _NoPatch("one of its two versions was purged")
    return take


def _text(read: _Read, target: Target) -> str:
    if target.take and target.take.size > MAX_TEXT_BYTES:
        raise _NoPatch(TOO_LARGE)
    if (text := as_text(read(target))) is None:
        raise _NoPatch(NOT_TEXT)
    return text
