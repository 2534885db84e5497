import errno
import os
import shutil

import pytest

import cas
from cas.remote import histories
from cas.remote.backend import connect
from cas.store import disk
from tests.conftest import failing

from .places import assert_alike, cut, flip, put


def test_copies_are_as_private_as_their_sources(project, other, folder, source):
    (secret := source("secret.png", b"private")).chmod(0o600)
    project.put(secret)
    project.push(folder.url)
    other.clone(folder.url)
    copies = [p for p in other.root.rglob("*") if p.is_file() and p.read_bytes() == b"private"]
    assert len(copies) == 3
    for path in (folder.url, f"{folder.url}/{folder.keys('packs')[0]}", *copies):
        assert os.stat(path).st_mode & 0o077 == 0


def test_a_disk_that_is_not_mounted_is_not_written_to(pair, folder):
    shutil.rmtree(folder.url)
    with pytest.raises(cas.Failed, match="mounted"):
        pair[0].push()
    assert not os.path.exists(folder.url)
    os.mkdir(folder.url)
    assert pair[0].push().objects == 3


def test_create_only_holds_without_hard_links(folder, monkeypatch):
    monkeypatch.setattr(disk, "link", failing(errno.EPERM))
    backend = connect(folder.url, may_start=True)
    assert [backend.create("history/a", data, 0o400) for data in (b"1", b"2")] == [True, False]
    assert folder.read("history/a") == b"1"


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize(
    "harm",
    [
        flip,
        cut,
        lambda place, key: flip(place, key, 20),
        lambda place, key: place.write(key, b""),
        lambda place, key: place.delete(key),
    ],
)
def test_check_mends_any_segment(project, other, folder, harm, which):
    for number in range(3):
        put(project, "s", b"take %d" % number)
        project.push(folder.url)
    sound = {key: folder.read(key) for key in folder.keys("history")}
    harm(folder, list(sound)[which])
    project.push(folder.url, check=True)
    assert {key: folder.read(key) for key in folder.keys("history")} == sound


def test_check_never_writes_over_a_colleagues_history(pair, folder):
    ours, theirs = pair
    put(theirs, "s", b"take A")
    theirs.push()
    put(ours, "s", b"take B")
    flip(folder, key := folder.keys("history")[-1])
    damaged = folder.read(key)
    with pytest.raises(cas.Damaged):
        ours.push(check=True)
    assert folder.read(key) == damaged
    shutil.rmtree(theirs.root / ".ralph-cas/cache")
    theirs.push(check=True)
    ours.pull(join=True)


def test_check_never_writes_over_another_project(pair, folder, tmp_path):
    shutil.rmtree(folder.url)
    (tmp_path / "third").mkdir()
    put(third := cas.Project(tmp_path / "third"), "x", b"x")
    third.push(folder.url)
    before = folder.read(histories.key(0))
    with pytest.raises(cas.Rejected, match="another project"):
        pair[0].push(check=True)
    assert folder.read(histories.key(0)) == before


def test_a_pack_that_holds_purged_bytes_is_mended_by_a_new_one(pair, folder, tmp_path):
    ours = pair[0]
    ours.purge("s@v1", yes=True)
    (key,) = folder.keys("packs")
    flip(folder, key, folder.read(key).index(b"s two"))
    assert ours.push(check=True).objects == 1
    assert ours.push(check=True).mended == []
    (third := cas.Project(tmp_path / "third")).clone(folder.url)
    assert_alike(ours, third)
