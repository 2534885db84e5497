"""What a power loss leaves, promising no more than POSIX does.

A file's bytes are safe once the file is synced, and a name once its folder is. Neither implies
the other. Inodes are followed by number, so all links to one share its bytes.
"""

import os
import random
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from tests.by_hand import overwrite

_OPEN_A_LINK = getattr(os, "O_SYMLINK", 0) or os.O_PATH | os.O_NOFOLLOW


def _inside_store(path):
    return "/.ralph-cas/" in path


# Each says what becomes of one unsynced change: to a "name", or to a file's "bytes".
KEEP, DROP, HALF, ZEROS = "keep", "drop", "half", "zeros"
OUTAGES = {
    "nothing unsynced stays": lambda kind, path: DROP,
    "only names stay": lambda kind, path: KEEP if kind == "name" else DROP,
    "only bytes stay": lambda kind, path: KEEP if kind == "bytes" else DROP,
    "only the store's changes stay": lambda kind, path: KEEP if _inside_store(path) else DROP,
    "only working files' changes stay": lambda kind, path: DROP if _inside_store(path) else KEEP,
    "writes are torn": lambda kind, path: KEEP if kind == "name" else HALF,
    "files grow without their bytes": lambda kind, path: KEEP if kind == "name" else ZEROS,
}


def random_outage(seed):
    def fate(kind, path):
        choices = (KEEP, DROP) if kind == "name" else (KEEP, DROP, HALF, ZEROS)
        return random.Random(f"{seed} {kind} {path}").choice(choices)

    return fate


def is_disposable(path):
    return "/.ralph-cas/tmp" in path or "/.ralph-cas/cache" in path or path.endswith("/vault/lock")


@dataclass
class Image:
    """A tree: each path has (inode, mode, bytes), with None for a folder's bytes."""

    entries: dict

    def outline(self):
        """Equal for trees that differ only in times, inode numbers and disposable files."""
        groups = {}
        return tuple(
            (path, groups.setdefault(inode, len(groups)), data and (len(data), data[-1]))
            for path, (inode, _, data) in self.entries.items()
            if not is_disposable(path)
        )

    def lasting(self):
        """Without the markers of unfinished work too, which may always come back."""
        entries = self.entries.items()
        return {p: e for p, e in entries if not (is_disposable(p) or "/vault/pending-" in p)}

    def write_to(self, base):
        shutil.rmtree(base, ignore_errors=True)
        os.mkdir(base)
        self._make(base, self.entries, {})

    def write_over(self, base, present):
        """Change only what differs from the image `present`, and return those paths.

        The other files keep their inodes and times, so caches still vouch for them, as they would
        after a real restart.
        """
        old, new = present.entries, self.entries
        going = [path for path in old if path not in new or new[path][0] != old[path][0]]
        folders = tuple(f"{path}/" for path in going if old[path][2] is None)
        going = {*going, *(path for path in old if path.startswith(folders))}
        coming = [path for path in new if path not in old or path in going]
        # A file that only changes its name waits aside meanwhile.
        homes = {inode: base + path for path, (inode, _, data) in old.items() if data is not None}
        held = {inode: data for inode, _, data in old.values()}
        wanted = {new[path][0] for path in coming} & homes.keys()
        aside = {inode: f"{base}/aside-{inode}" for inode in wanted}
        for inode, path in aside.items():
            os.link(homes[inode], path, follow_symlinks=False)
        for path in sorted(going, reverse=True):
            (os.rmdir if old[path][2] is None else os.unlink)(base + path)
        self._make(base, coming, dict(aside))
        for path in aside.values():
            os.unlink(path)
        torn = [path for path, (inode, _, data) in new.items() if held.get(inode, data) != data]
        for path in torn:
            overwrite(Path(base + path), new[path][2])
        return [*going, *coming, *torn]

    def _make(self, base, paths, made):
        for path in paths:
            inode, mode, data = self.entries[path]
            if data is None:
                os.mkdir(base + path)
            elif stat.S_ISLNK(mode):
                os.symlink(data, base + path)
            elif inode in made:
                os.link(made[inode], base + path)
            else:
                descriptor = os.open(base + path, os.O_WRONLY | os.O_CREAT, mode)
                os.write(descriptor, data)
                os.close(descriptor)
                made[inode] = base + path


@dataclass
class Moment:
    """By inode: a file's bytes or a folder's {name: inode}, as programs see it and as synced."""

    root: int
    modes: dict
    seen: dict
    synced: dict

    def image(self, fate=lambda kind, path: KEEP):
        entries, settled = {}, {}

        def walk(folder, prefix):
            old = self.synced.get(folder, {})
            new = self.seen.get(folder, old)
            for name in sorted(old.keys() | new.keys()):
                path, inode = f"{prefix}/{name}", old.get(name)
                if inode != new.get(name) and fate("name", path) == KEEP:
                    inode = new.get(name)
                if inode is None:
                    continue
                mode = self.modes[inode]
                if stat.S_ISDIR(mode):
                    entries[path] = inode, mode, None
                    walk(inode, path)
                    continue
                if stat.S_ISLNK(mode):  # Its target is as safe as its name.
                    entries[path] = inode, mode, self.synced[inode]
                    continue
                if inode not in settled:
                    settled[inode] = self._bytes(inode, path, fate)
                entries[path] = inode, stat.S_IMODE(mode), settled[inode]

        walk(self.root, "")
        return Image(entries)

    def unsynced(self):
        """Each (kind, path) that a power loss would decide."""
        asked = []

        def keep(kind, path):
            if not is_disposable(path):
                asked.append((kind, path))
            return KEEP

        self.image(keep)
        return asked

    def _bytes(self, inode, path, fate):
        old = self.synced.get(inode, b"")
        new = self.seen.get(inode, old)
        outcome = KEEP if old == new else fate("bytes", path)
        if outcome in (KEEP, DROP):
            return new if outcome == KEEP else old
        same = len(os.path.commonprefix([old, new]))  # noqa: RUF071
        if outcome == HALF:
            return new[: (same + len(new)) // 2]
        return new[:same].ljust(len(new), b"\0")


class Platter:
    """The synced state of everything under `base`, kept beside the real files."""

    def __init__(self, base):
        self._base = base
        self._modes = {}
        self._synced = {}
        self._pins = {}  # An open file's inode number is not given to another.

    def close(self):
        for descriptor in self._pins.values():
            os.close(descriptor)
        self._pins.clear()

    def sync(self, path):
        # A folder above the base is no part of this disk, and other tests' files come and go in it.
        if str(self._base).startswith(f"{str(path).rstrip('/')}/"):
            return
        inode = self._pin(path, os.stat(path).st_ino)
        self._synced[inode] = self._read(path, inode)

    def sync_all(self):
        self._synced |= self._walk()

    def moment(self):
        seen = self._walk()
        return Moment(os.stat(self._base).st_ino, dict(self._modes), seen, dict(self._synced))

    def cut_power(self, fate):
        """Leave the real files as they would be after a restart. Returns the paths that changed."""
        moment = self.moment()
        changed = moment.image(fate).write_over(self._base, moment.image())
        self._synced = self._walk() if changed else moment.seen
        for inode in self._pins.keys() - self._synced.keys():
            os.close(self._pins.pop(inode))
        return changed

    def _walk(self):
        seen, queue = {}, [(self._base, self._pin(self._base, os.stat(self._base).st_ino))]
        for path, inode in queue:
            content = seen[inode] = self._read(path, inode)
            if isinstance(content, dict):
                queue += [(f"{path}/{name}", child) for name, child in content.items()]
        return seen

    def _read(self, path, inode):
        if stat.S_ISLNK(self._modes[inode]):
            return self._synced[inode]
        status = os.fstat(self._pins[inode])
        self._modes[inode] = status.st_mode
        if stat.S_ISDIR(status.st_mode):
            return {each.name: self._pin(each.path, each.inode()) for each in os.scandir(path)}
        return os.pread(self._pins[inode], status.st_size, 0)

    def _pin(self, path, inode):
        if inode not in self._pins:
            if is_link := os.path.islink(path):
                self._synced[inode] = os.readlink(os.fsencode(path))
            self._pins[inode] = os.open(path, _OPEN_A_LINK if is_link else os.O_RDONLY)
            self._modes[inode] = os.fstat(self._pins[inode]).st_mode
        return inode
