"""ralph-cas and restic, each at its defaults, keeping the history of one folder."""

import os
import shutil

from .measure import RALPH_CAS, timed


class Keeper:
    """Each has a folder to keep, a place to push to, and a home of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.work, self.remote, self.home = folder / "work", folder / "remote", folder / "home"
        (self.work / "data").mkdir(parents=True)
        self.home.mkdir()
        self._env = {
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "XDG_DATA_HOME": str(self.home / "data"),
            "RESTIC_REPOSITORY": str(self.remote),
            "RESTIC_PASSWORD": "bench",
        }
        self.start()

    def run(self, *arguments, **options):
        return timed([self.program, *map(str, arguments)], self.work, self._env, **options)

    def save(self, version):
        shutil.copyfile(version, self.work / "data" / version.name)
        return self.record()

    def sent_bytes(self):
        return _bytes_in(self.remote)


class Ours(Keeper):
    name, program = "ralph-cas", RALPH_CAS

    def start(self):
        self.run("track", "data/**")

    def record(self):
        return self.run("snapshot")

    def push(self):
        self.run("push", self.remote)

    def verify(self):
        return self.run("verify")

    def clone(self):
        return self.run("clone", self.remote, self.folder / "clone")

    def stored_bytes(self):
        return _bytes_in(self.work / ".ralph-cas", self.home / "data")


class Restic(Keeper):
    name = program = "restic"

    def start(self):
        self.run("init")

    def record(self):
        return self.run("backup", "-q", "data")

    def push(self):
        """A backup is made straight into the repository."""

    def verify(self):
        return self.run("check", "-q", "--read-data")

    def clone(self):
        return self.run("restore", "-q", "latest", "--target", self.folder / "clone")

    def stored_bytes(self):
        return self.sent_bytes()


def _bytes_in(*folders):
    """The sizes of the files, with a linked one counted once, and without disposable caches."""
    sizes = {}
    for top in folders:
        for folder, inside, names in os.walk(top):
            inside[:] = set(inside) - {"cache"}
            statuses = (os.lstat(f"{folder}/{name}") for name in names)
            sizes.update((status.st_ino, status.st_size) for status in statuses)
    return sum(sizes.values())
