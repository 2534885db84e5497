"""Remotes whose files a test can read and damage, and views for comparing projects."""

import os
from pathlib import Path

from cas.store import history

from . import minio

LOG = "logs/user-prompts.jsonl"


class FolderPlace:
    def __init__(self, path):
        self._path, self.url = path, str(path)

    def keys(self, folder):
        return sorted(f"{folder}/{each.name}" for each in (self._path / folder).glob("*"))

    def read(self, key):
        return (self._path / key).read_bytes()

    def write(self, key, data):
        (self._path / key).parent.mkdir(parents=True, exist_ok=True)
        (self._path / key).unlink(missing_ok=True)
        (self._path / key).write_bytes(data)

    def delete(self, key):
        (self._path / key).unlink()


class BucketPlace:
    def __init__(self, server):
        prefix = f"tests/{os.urandom(6).hex()}"
        self._client = minio.client(server.port, prefix)
        self.url = f"s3://{minio.BUCKET}/{prefix}"
        self.write, self.delete = self._client.put, self._client.delete

    def keys(self, folder):
        return sorted(each["path"] for page in self._client.list(folder) for each in page)

    def read(self, key):
        return bytes(self._client.get(key).bytes())


def flip(place, key, at=-2):
    data = bytearray(place.read(key))
    data[at] ^= 1
    place.write(key, bytes(data))


def cut(place, key):
    place.write(key, place.read(key)[:-7])


def save(project, path, data, mode=0o644):
    """By rename, as an editor does."""
    target = project.root / path
    target.parent.mkdir(parents=True, exist_ok=True)
    spare = target.with_name("saving")
    spare.write_bytes(data)
    spare.chmod(mode)
    spare.rename(target)


def append(project, data):
    (project.root / "logs").mkdir(exist_ok=True)
    with open(project.root / LOG, "ab") as log:
        log.write(data)


def put(project, slot, *takes, ext=".png"):
    for data in takes:
        project.put(data, slot, ext=ext)


def say(project, *texts):
    for text in texts:
        project.log("user-prompt", {"text": text})


def said(project):
    lines = (project.root / LOG).read_bytes().splitlines()
    return [line.partition(b'"text":"')[2].partition(b'"')[0].decode() for line in lines]


def working_files(project):
    """Each file outside the store, with its executable bit."""
    found = {}
    for folder, folders, names in os.walk(project.root):
        folders[:] = [name for name in folders if name != ".ralph-cas"]
        for path in (Path(folder, name) for name in names):
            found[str(path.relative_to(project.root))] = (
                path.read_bytes(),
                bool(path.stat().st_mode & 0o100),
            )
    return found


def state_of(project):
    return history.load_whole(str(project.root)).state


def versions(project):
    state = state_of(project)
    return {
        f"{name}@v{take.version}": project.get(f"{name}@v{take.version}")
        for name, series in {**state.slots, **state.files}.items()
        for take in series.versions
        if not take.purged
    }


def holds(project, data):
    return any(each.is_file() and each.read_bytes() == data for each in project.root.rglob("*"))


def assert_sound(project):
    verdict = project.verify()
    assert (verdict.problems, [n for n in verdict.notes if n.kind != "invalid-entry"]) == ([], [])


def assert_alike(one, other):
    assert_sound(one)
    assert_sound(other)
    assert state_of(one).summary.head == state_of(other).summary.head
    assert working_files(one) == working_files(other)
    assert versions(one) == versions(other)
