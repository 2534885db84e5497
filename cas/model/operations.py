"""The commands that write to the journal, and how the write protocol treats each."""

from typing import NamedTuple


class Operation(NamedTuple):
    name: str  # As the journal records it.
    # It replaces the file at a slot's current name. The others only record what is there, so
    # finishing their work after a crash must leave that name alone.
    swaps_names: bool = False
    # A promotion by it is the user's own choice, which outranks another tool's manifest entry.
    chooses_take: bool = False
    # Running it a second time would add a second version or entry.
    adds_each_time: bool = False
    # It appends to a log, which must stay cheap, so the manifest is left to lag behind it.
    only_appends: bool = False
    # It deals with a damaged config or journal itself, and needs no warning about them.
    mends: bool = False
    # It changes no file itself, so all that it records is the work of the step's cause.
    only_records: bool = False
    # It widens the rules, so the files that it first stores were there before.
    sets_rules: bool = False
    # Nobody is there to commit what it writes, so it adds nothing to a clean `git status`.
    spares_git: bool = False
    # It brings back lost files, so their folders also get back the `.git` file of a worktree.
    brings_back: bool = False


ACCEPT = Operation("accept")
ADOPT = Operation("adopt", only_records=True, sets_rules=True)
GUARD = Operation("guard", swaps_names=True)
JOIN = Operation("join")
LOG = Operation("log", adds_each_time=True, only_appends=True)
MOVE = Operation("mv", swaps_names=True)
PROMOTE = Operation("promote", swaps_names=True, chooses_take=True)
PULL = Operation("pull")
PURGE = Operation("purge")
PUSH = Operation("push", spares_git=True)
PUT = Operation("put", swaps_names=True, adds_each_time=True)
REBUILD = Operation("rebuild", swaps_names=True)
RECOVER = Operation("recover")
REDACT = Operation("redact")
REMOTE = Operation("remote")
REMOVE = Operation("rm", swaps_names=True)
REPAIR = Operation("repair", swaps_names=True, mends=True, brings_back=True)
RESTORE = Operation("restore", swaps_names=True, chooses_take=True, brings_back=True)
RUN = Operation("run", spares_git=True)
SALVAGE = Operation("salvage")
SNAPSHOT = Operation("snapshot", only_records=True, spares_git=True)
START = Operation("start")
TAG = Operation("tag")
THIN = Operation("thin", spares_git=True)
TRACK = Operation("track", only_records=True, sets_rules=True)
UNDO = Operation("undo", swaps_names=True, chooses_take=True, brings_back=True)
VIEW = Operation("view")
WATCH = Operation("watch", spares_git=True)

_BY_NAME = {each.name: each for each in list(globals().values()) if isinstance(each, Operation)}


def named(name: str) -> Operation:
    """The operation of a recorded commit. One from a later release needs no special care."""
    return _BY_NAME.get(name) or Operation(name)
