"""Making a log file hold its pulled lines, followed by any of its own that were not sealed."""

from collections.abc import Iterable, Iterator

from ..model.errors import Rejected
from ..model.records import Sealed
from ..model.state import Log
from ..store import files
from .log_repair import found_lines, rewrite
from .seals import is_intact, seal, sealed_lines
from .seals import tally as tally
from .seals import without as without
from .transaction import Transaction


def bring_log(
    txn: Transaction, path: str, seals: list[Sealed], old_length: int, old_chain: str
) -> None:
    """In place, so that open handles keep working. A crash leaves a prefix of the sealed lines."""
    location = txn.store.path(path)
    status = files.status_of(location)
    if status and not files.is_file(status):
        raise Rejected(f"{path} is not a regular file")
    size = status.st_size if status else 0
    agreed, whole = _agreement(sealed_lines(seals, txn.secure), location)
    # Lines that were sealed before the pull are in history already, if not in these seals.
    is_old = agreed < old_length and is_intact(location, status, Log(old_length, old_chain))
    start = old_length if is_old else agreed
    if whole and status and not is_old:
        return
    if start < size:
        pulled = tally(_from(sealed_lines(seals, txn.secure), agreed))
        if own := seal(txn, path, without(files.lines(location, start, size), pulled)):
            seals = [*seals, own]

    txn.afterwards.append(lambda: rewrite(txn, path, seals, agreed, status))


def _agreement(sealed: Iterator[bytes], location: str) -> tuple[int, bool]:
    """How many bytes of the file can stay, and whether those are all the sealed ones."""
    offset, found = 0, found_lines(location)
    for expected in sealed:
        if (actual := next(found, b"")) != expected:
            return offset + (len(actual) if expected.startswith(actual) else 0), False
        offset += len(expected)
    return offset, True


def _from(lines: Iterable[bytes], offset: int) -> Iterator[bytes]:
    for line in lines:
        if offset < len(line):
            yield line[offset:]
        offset = max(offset - len(line), 0)
