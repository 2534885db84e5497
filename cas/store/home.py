"""The user's data folder, and each project's place in it.

The hook loads this, so it imports little. That is also why `platformdirs` is not used.
"""

import fcntl
import os
import sys
import zlib
from contextlib import suppress

SESSIONS = "sessions"
_GET_GENERATION = 0x80087601  # FS_IOC_GETVERSION, on Linux.


def data_folder() -> str | None:
    """Where ralph-cas keeps this user's data, which may not exist yet. None without a home."""
    if given := os.environ.get("RALPH_CAS_HOME"):
        return os.path.realpath(os.path.expanduser(given))
    # The XDG specification says to ignore a relative path.
    if not os.path.isabs(shared := os.environ.get("XDG_DATA_HOME", "")):
        usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
        shared = os.path.expanduser(f"~/{usual}")
    return os.path.realpath(f"{shared}/ralph-cas") if os.path.isabs(shared) else None


def projects_folder() -> str | None:
    """It has a folder for each copy of a project, named by the copy's id."""
    return (data := data_folder()) and f"{data}/projects"


def private_folder(root: str, create: bool = False) -> str | None:
    """The folder, closed to other users, for what this copy of a project keeps outside itself.

    A move keeps it. A copy, or a new project at an old path, gets another. With `create` it is
    made durably, whether or not the store's lock is held. The result is None if the folder is not
    there and cannot be made, as where there is no store or no data folder that can be written.
    """
    from . import disk, identity

    with suppress(OSError):
        projects = projects_folder()
        mark = projects and (identity.ensure_mark(root) if create else identity.find(root))
        if mark:
            private = f"{projects}/{mark.id}/private"
            if create:
                identity.register(f"{projects}/{mark.id}", root)
                disk.make_private(private)
            return private if os.path.isdir(private) else None
    return None


def note_session(session: str, root: str) -> None:
    """Remember, outside the project, that an agent's session had the store in this folder."""
    with suppress(OSError):
        if (path := _session_file(session, root)) and not os.path.exists(path):
            from . import disk

            disk.make_private(os.path.dirname(path))
            disk.write_new(path, [], 0o600)


def session_had(session: str, root: str) -> bool:
    with suppress(OSError):
        return os.path.exists(_session_file(session, root) or "")
    return False


def _session_file(session: str, root: str) -> str | None:
    """A new folder at the same path often has the same inode, but not its generation or birth."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(descriptor)
        birth: object = getattr(status, "st_birthtime", None)
        with suppress(OSError):
            birth = birth or fcntl.ioctl(descriptor, _GET_GENERATION, bytes(8))
    finally:
        os.close(descriptor)
    sums = "-".join(f"{zlib.crc32(ascii(part).encode()):08x}" for part in (session, root, birth))
    return (data := data_folder()) and f"{data}/{SESSIONS}/{sums}-{status.st_ino}"
