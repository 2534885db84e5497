"""Refusing a version number that could mean two takes.

Other tools number their .vN files by what is on the disk, while the store never uses a number
twice. After a purge, a.v2.png may therefore hold version 3, and someone who has looked at that
file and types `v2` means another take than the store would choose. A path that has
been both a tracked file's and a slot's has two sets of numbers as well.
"""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from ..model.errors import NotFound, Rejected
from ..model.names import split_name
from ..model.records import Version
from ..model.refs import Target, label, pick
from ..model.state import Series, Slot, State
from ..reconcile.outside_takes import new_takes, unknown_archives
from ..store import history
from ..store.handle import Store
from ..store.survey import Seen, Survey
from .lookup import BEST, best_version, find, working_path

_NUMBER = re.compile("[vV]?([0-9]{1,18})")


def find_to_change(store: Store, state: State, ref: str, survey: Survey | None = None) -> Target:
    """Like `find`, for a command that acts on the version and so must not guess."""
    target = find(store, state, ref)
    slot, take = target.series, target.take
    if isinstance(slot, Slot) and take and target.exact:
        survey = survey or Survey(store.root)
        if take.file not in (ref, working_path(store, ref)):
            check_number(survey, state, slot, ref.rpartition("@")[2])
        elif any(seen.path == take.file for seen in _unrecorded(survey, state, slot, take)):
            raise Rejected(
                f"{take.file} was {target.label}, and now holds a take that is not recorded yet; "
                f"run `ralph-cas snapshot` first, or give {_by_number_alone(slot, take)}"
            )
    elif take and target.exact:
        _check_not_a_slots_too(store, state, ref, take)
    return target


def _check_not_a_slots_too(store: Store, state: State, ref: str, take: Version) -> None:
    """Refuse a tracked file's version if a slot at the same path has one that is called so."""
    path, _, which = ref.rpartition("@")
    if not isinstance(slot := find(store, state, path).series, Slot):
        return
    with suppress(NotFound):
        rival, own = pick(slot, which).label, f"{path}@=v{take.version}"
        raise Rejected(
            f"{ref} could mean two versions, as a tracked file and a slot have both had that path; "
            f"give {shlex.quote(rival)} for the slot, or {shlex.quote(own)} for the file"
        )


def version_of(store: Store, state: State, series: Series, which: str, survey: Survey) -> Version:
    """A version of a known slot or file, by what may follow an @, or by a whole reference."""
    try:
        target = pick(series, which)
    except NotFound as unknown:
        if which == BEST:
            target = best_version(store, state, series)
        else:
            try:
                target = find_to_change(store, state, which, survey)
            except NotFound:
                raise unknown from None
            if not (target.series is series and target.exact):
                raise
    if isinstance(series, Slot):
        check_number(survey, state, series, which)
    assert target.take
    return target.take


def check_number(survey: Survey, state: State, slot: Slot, which: str) -> None:
    """Refuse `which` if it is a number, and the .vN file with that number holds another take."""
    match = _NUMBER.fullmatch(which)
    take = slot.find(int(match[1])) if match else None
    if take is None:
        return
    rivals = {
        seen.path: "a take that `ralph-cas snapshot` has yet to record"
        for seen in _unrecorded(survey, state, slot, take)
    }
    for other in slot.versions:
        if other.file and not other.purged and other.blake3 != take.blake3:
            rivals.setdefault(other.file, label(slot, other))
    for path, rival in rivals.items():
        if split_name(path)[1] == take.version:
            raise Rejected(_two_meanings(slot, take, path, rival))


def check_restore(store: Store, paths: Sequence[str], at: object) -> None:
    """The same refusal for `restore`, whose number follows an @ or comes as `at`."""
    if not (isinstance(at, int | str) or any("@" in text for text in paths)):
        return
    state, survey = history.read_state(store), Survey(store.root)
    for text in paths:
        folder = f"{working_path(store, text)}/".lstrip("/")
        chosen = [slot for slot in state.slots.values() if f"{slot.path}/".startswith(folder)]
        try:
            target = find(store, state, text)
        except Rejected:
            pass  # It is a folder, or else `restore` says what is wrong with it.
        else:
            chosen += [target.series] if isinstance(target.series, Slot) else []
            if "@" in text:
                find_to_change(store, state, text, survey)
        for slot in chosen:
            check_number(survey, state, slot, str(at))


def _unrecorded(survey: Survey, state: State, slot: Slot, take: Version) -> list[Seen]:
    """Files of takes other than `take` that another tool has made since the last snapshot."""
    found = new_takes(survey, state, slot)
    found += unknown_archives(survey, slot.stem, slot.current.ext, slot)
    known = {(path, each.blake3) for path, each in slot.names()}
    return [s for s in found if s.digest != take.blake3 and (s.path, s.digest) not in known]


def _two_meanings(slot: Slot, take: Version, path: str, rival: str) -> str:
    number = take.version
    advice = f"give {shlex.quote(path)} for that file"
    if take.purged:
        own = "was purged"
    else:
        own = f"is at {take.file}" if take.file else "has other bytes"
        advice += f", or {_by_number_alone(slot, take)} for version {number}"
    return (
        f"v{number} could mean two takes, so nothing was changed: "
        f"{path} is {rival}, while version {number} {own}; {advice}"
    )


def _by_number_alone(slot: Slot, take: Version) -> str:
    return shlex.quote(f"{slot.name}@=v{take.version}")
