"""The files that SQLite keeps beside a database. With another state of it, they corrupt it."""

from .records import Version
from .state import State, Tracked

SIDES = ("-wal", "-journal")
INDEX = "-shm"  # SQLite makes this again from the -wal file.


def database_of(state: State, path: str) -> Tracked | None:
    """The recorded database, if this is the name of one of its side files."""
    tracked = state.files.get(path.rpartition("-")[0]) if path.endswith(SIDES) else None
    return tracked if tracked and tracked.current.sides is not None else None


def belongs(state: State, path: str, take: Version) -> bool:
    """False for a side file that is from another time than its database's current version."""
    if (database := database_of(state, path)) is None:
        return True
    return (path.removeprefix(database.name), take.blake3) in (database.current.sides or ())
