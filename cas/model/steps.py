"""A step: one recorded change of the project's files, as this copy of the project saw it.

Steps are not part of the journal, because a join gives the journal another order than the one in
which things happened here. They name versions in a way that outlasts a join's renumbering.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .records import Version
from .renames import Renames
from .state import Series, Slot, State, Tracked

# folder: a chmod of a folder that has files, with its mode in octal before and after.
# move: a slot's renaming, with a `place` before and after it.
# missing: a slot's name, a log or a required file, whose absence is a problem and not history.
# private: a file whose history is in the user's data folder.
Kind = Literal["file", "folder", "slot", "log", "missing", "move", "private"]
Key = tuple[Kind, str]
# The cause of changes that were found, and that no tool call or command of ours made.
YOU = "you"
_HASH_DIGITS = 12


class Cause(NamedTuple):
    by: str  # The name of a tool, a program or a command.
    words: str = ""  # Its arguments or its prompt, masked. They never leave this machine.
    is_always_a_step: bool = False  # Even where nothing has changed, as with a prompt.
    is_unsure: bool = False  # The changes may be an agent's, or the user's own work.


class Change(Struct, frozen=True, array_like=True, gc=False):
    kind: Kind
    name: str
    before: str | None  # A `mark`, or None where there was no file.
    after: str | None

    @property
    def verb(self) -> Literal["added", "changed", "deleted"]:
        if self.after is None:
            return "deleted"
        return "added" if self.before is None and self.kind != "log" else "changed"


class Step(Struct, omit_defaults=True):
    step: int
    time: str
    by: str
    head: str  # The step has happened once the journal has this record.
    offset: int  # The journal's length before it.
    changes: list[Change] = []
    found: int = 0  # How many files were stored for the first time, and had been there before.
    branch: str | None = None
    commit: str | None = None
    undid: list[int] = []  # The first and the last of the steps that it took back.
    unsure: bool = False  # `undo` found these changes, which may be the user's own work.
    private: str = ""  # If it has private changes, the token of their record.
    clock_was: str = ""  # If the clock has gone back, the latest time that an earlier step has.

    @property
    def latest_time(self) -> str:
        """No step up to this one has a later time."""
        return max(self.time, self.clock_was)


def mark(take: Version | None, kind: Kind = "file") -> str | None:
    """How a step names a version.

    A private one is named by its modified time, since a digest would let a guess be tested.
    """
    if take and kind == "private":
        return f"{take.version}@{take.mtime_ns}"
    return f"{take.version}:{take.blake3[:_HASH_DIGITS]}" if take else None


def marked(series: Series | None, text: str | None) -> Version | None:
    """The version with that mark, if any. A join may have given it a higher number since."""
    if not (series and text):
        return None
    if "@" in text:
        take = series.find(int(text.partition("@")[0]))
        return take if mark(take, "private") == text else None
    number, _, start = text.partition(":")
    versions = series.versions
    later = (versions[at] for at in range(series.position(int(number)), len(versions)))
    return next((take for take in later if take.blake3.startswith(start)), None)


def place(slot: Slot) -> str:
    """A slot's name and stem, as a step holds them. A name has no line break."""
    return f"{slot.name}\n{slot.stem}"


def name_and_stem(text: str) -> tuple[str, str]:
    name, _, stem = text.partition("\n")
    return name, stem


def with_present_names(renames: Renames, step: Step) -> Step:
    """The step, with each slot under the name that it has now."""
    changes = [
        replace(c, name=renames.name(c.name, step.time)) if c.kind in ("slot", "move") else c
        for c in step.changes
    ]
    return replace(step, changes=changes)


def series_of(state: State, key: Key) -> Series | None:
    return (state.slots if key[0] == "slot" else state.files).get(key[1])


def present(series: Series | None) -> Version | None:
    """The version that the working file should hold. None if there should be no file."""
    is_gone = (isinstance(series, Tracked) and series.deleted) or (
        isinstance(series, Slot) and series.removed
    )
    return None if series is None or is_gone else series.current


def is_same_state(one: Version | None, other: Version | None) -> bool:
    """Whether a working file would be the same as either version. None stands for no file."""
    if one is None or other is None:
        return one is other
    is_exact = one.exact_mode is not None and other.exact_mode is not None
    is_same_mode = not (one.own_mode ^ other.own_mode) & (0o777 if is_exact else 0o100)
    is_alike = (one.blake3, one.kind, one.ext) == (other.blake3, other.kind, other.ext)
    return is_alike and is_same_mode and (one.sides or ()) == (other.sides or ())


def path_of(state: State, change: Change) -> str:
    slot = state.slots.get(change.name) if change.kind in ("slot", "move") else None
    if change.kind == "move":
        ext = slot.current.ext if slot else ""
        stems = (name_and_stem(each or "")[1] for each in (change.before, change.after))
        return " -> ".join(stem + ext for stem in stems)
    if slot is None:
        return change.name
    return slot.stem + (marked(slot, change.after or change.before) or slot.current).ext


def changes_between(old: State, new: State) -> Iterator[Change]:
    """What a pull does to the working files."""
    keys: set[Key] = {("file", path) for state in (old, new) for path in state.files}
    slots = dict(old.slots)
    moved = [(slot, earlier) for slot in new.slots.values() if (earlier := _earlier(old, slot))]
    for _, earlier in moved:
        slots.pop(earlier.name, None)
    for slot, earlier in moved:
        slots[slot.name] = earlier
        if place(earlier) != place(slot):
            yield Change("move", slot.name, place(earlier), place(slot))
    old = replace(old, slots=slots)
    keys.update(("slot", name) for state in (old, new) for name in state.slots)
    for key in sorted(keys):
        was, now = present(series_of(old, key)), present(series_of(new, key))
        if not is_same_state(was, now):
            yield Change(*key, mark(was), mark(now))


def _earlier(old: State, slot: Slot) -> Slot | None:
    """The slot in an earlier state that has since been renamed to this one."""
    for former in slot.former:
        was = old.slots.get(former.name)
        if was and former not in was.former and marked(slot, mark(was.versions[0])):
            return was
    return None
