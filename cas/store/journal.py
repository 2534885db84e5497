"""The two journal files: reading them against each other, mending them, appending to them."""

import os
from contextlib import suppress

from blake3 import blake3
from msgspec import Struct

from ..model.chain import body_of, common_length, format_of, hash_of, record_at, valid_prefix
from ..model.fold import too_new
from ..model.modes import is_wider
from ..model.records import FORMAT
from . import disk, files, shelter
from .layout import STORE, Layout
from .staging import Staging


class Scan(Struct):
    """The longest history that the two files can give between them."""

    data: bytes
    head: str
    whole: bool  # False where records may be missing from its end.
    found: dict[str, bytes | None]  # Each file that is not exactly `data`.
    forked: bool = False  # The files hold different sound records at one place.

    def ends_within(self, other: bytes) -> bool:
        """Whether another history reaches the last line of each file, however that is damaged."""
        for copy in self.found.values():
            if copy and len(copy) > len(self.data) and not self.forked:
                line = copy[copy.rfind(b"\n", 0, -1) + 1 :]
                is_record = line.startswith(b'{"hash"') and line.endswith(b"\n")
                if is_record and hash_of(line).encode() not in other and body_of(line) not in other:
                    return False
        return True

    def is_behind(self, path: str) -> bool:
        """Whether the file only lacks records or ends in a torn one, as a crash leaves it."""
        found = self.found[path] or b""
        return self.data.startswith(memoryview(found)[: found.rfind(b"\n") + 1])


def scan(root: str, prefer: str | None = None) -> Scan:
    """Where the files tell different histories, follow the one that holds the head `prefer`."""
    layout = Layout(root)
    one, other = layout.journals
    copies = {layout.relative(one): (text := files.read_bytes(one))}
    copies[layout.relative(other)] = text if _holds(other, text) else files.read_bytes(other)
    first, second = (data or b"" for data in copies.values())
    if first == second:
        head, length = valid_prefix(first)
        data, forked = first[:length], False
    else:
        mark = (prefer or "").encode()
        ordered = sorted((first, second), key=lambda d: (mark in d, len(d)), reverse=True)
        data, head, forked = _merged(*ordered)
    _check_format(data or first or second)
    ends_there = (d.find(b"\n", len(data)) < 0 and len(d) >= len(data) for d in (first, second))
    whole = not forked and any(ends_there) and bool(data or b"\n" not in first + second)
    return Scan(data, head, whole, {path: d for path, d in copies.items() if d != data}, forked)


def _holds(path: str, text: bytes | None) -> bool:
    """Whether the file is just this text. A long journal then takes its memory only once."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return text is not None and files.add_up_to(files.file_pieces(path), text)
    return False


def _merged(first: bytes, second: bytes) -> tuple[bytes, str, bool]:
    """The history that two journals give between them, its head, and whether they fork.

    Sound copies are equal byte for byte, so each record is looked for at one offset in both.
    """
    lines: list[bytes] = []
    offset, head, forked = 0, "", False
    while True:
        one, other = record_at(first, offset, head), record_at(second, offset, head)
        forked |= bool(one and other and one != other)
        if (found := one or other) is None:
            return b"".join(lines), head, forked
        lines.append((first if one else second)[offset : found[1]])
        head, offset = found


def _check_format(data: bytes) -> None:
    if (found := format_of(data)) > FORMAT:
        raise too_new(found)


def kept_copies(found: Scan) -> dict[str, bytes]:
    """Each file that says anything but the scanned history, by the path where `mend` keeps it."""
    return {
        f"{STORE}/vault/damaged-journal-{blake3(data).hexdigest()[:16]}": data
        for path, data in found.found.items()
        if data and not (found.is_behind(path) and found.whole)
    }


def mend(root: str, found: Scan, staging: Staging) -> None:
    """Make both files the scanned history, durably. One that said anything else is kept."""
    layout, mode = Layout(root), readers(root) | 0o600
    for path, data in (kept_copies(found) | dict.fromkeys(found.found, found.data)).items():
        disk.replace(f"{root}/{path}", [data], mode, via=staging.new_path())
    # A killed writer may have appended or renamed, and not synced.
    disk.sync_many([*layout.journals, layout.vault, layout.store, root])


def replace(root: str, old: Scan, new: bytes, staging: Staging) -> None:
    """Swap in another history."""
    shared = common_length(old.data, new)
    first, second = Layout(root).journals
    # The sources of the log lines in a new journal are unknown, so it starts private.
    mode = readers(root) if old.data else 0o600
    # In this order, one file is a prefix of the other at every moment.
    steps = [(second, new[:shared])] if shared < len(old.data) else []
    for path, data in (*steps, (first, new), (second, new)):
        disk.replace(path, [data], mode, via=staging.new_path())


def readers(root: str) -> int:
    """The journal's mode, which is that of the most private log whose lines it holds."""
    statuses = map(files.status_of, Layout(root).journals)
    return min((status.st_mode & 0o666 for status in statuses if status), default=0o666)


def read_from(root: str, offset: int = 0) -> bytes:
    """The bytes of the journal that is written first, which are not checked."""
    return files.read_bytes(Layout(root).journals[0], offset) or b""


def fingerprints(root: str) -> list[files.Fingerprint | None]:
    return [files.fingerprint_of(path) for path in Layout(root).journals]


def append(root: str, lines: bytes, staging: Staging, limit: int = 0o777) -> None:
    """The commit point. `limit` narrows who may read the files, before the lines are in them."""
    for path in Layout(root).journals:
        status = unshare(path, staging)
        if is_wider(mode := status.st_mode & 0o777, limit):
            disk.set_mode(path, mode & (limit | 0o700))
        try:
            disk.append(path, [lines])
            disk.sync(path)
        except OSError:
            # After a failed sync the bytes may never reach the disk, whatever a later one says.
            with suppress(OSError):
                disk.truncate(path, status.st_size)
            raise


def reaches(root: str, length: int) -> bool:
    """Whether a record that ends at `length` was appended, which makes it part of history."""
    status = files.status_of(Layout(root).journals[0])
    return status is not None and status.st_size >= length


def unshare(path: str, staging: Staging) -> os.stat_result:
    """Replace a file that has other hard links by a copy. Returns its status from before.

    After `cp -al`, an append would also land in the other project's file. The link in this copy's
    own shelter does not count, since it is meant to see the append.
    """
    status = os.stat(path)
    if status.st_nlink > 2 or (status.st_nlink == 2 and not shelter.holds_link(path, status)):
        disk.replace(path, files.file_chunks(path), status.st_mode & 0o777, via=staging.new_path())
    return status
