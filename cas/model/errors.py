"""The one family of errors. Each message names the cause and, where there is one, the next step."""


class CasError(Exception):
    exit_code = 1


class Rejected(CasError):
    """The input was refused, and nothing changed."""


class NotFound(Rejected):
    """No slot, version, file or store answers to that name."""


class Damaged(CasError):
    """The store contradicts itself, or no good copy is left."""


class Failed(CasError):
    """The disk, the lock or the network did not allow the work."""

    exit_code = 3


class LockTimeout(Failed):
    """Another writer held the lock for too long."""


class Unfinished(Failed):
    """The work was committed, and then the disk failed. Doing it again would do it twice."""


def cause_of(error: OSError) -> str:
    """What went wrong, and with which file."""
    name = error.filename2 or error.filename
    where = f"{name}: " if isinstance(name, str) else ""
    return where + (error.strerror or str(error))


def failure(error: OSError) -> Failed:
    """An operating system error, in words for a user."""
    return Failed(f"{cause_of(error)}. Nothing stored was lost; remove the cause and try again.")


def in_words(error: Exception) -> str:
    """Any error, for a warning."""
    return str(failure(error) if isinstance(error, OSError) else error) or type(error).__name__


def is_out_of_memory(error: Exception) -> bool:
    """A limit on memory also shows as a thread that cannot start or a library that cannot load."""
    if isinstance(error, RuntimeError | ImportError):
        return any(words in str(error) for words in ("can't start new thread", "failed to map"))
    return isinstance(error, MemoryError)


def out_of_memory() -> Failed:
    """Memory can run out on either side of a commit, so the advice must hold for both."""
    return Failed(
        "there is not enough memory. Nothing stored was lost; allow more, and before you repeat "
        "a change, see in `ralph-cas timeline` whether it was recorded."
    )
