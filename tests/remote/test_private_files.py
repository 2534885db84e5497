import pytest

import cas
from tests.by_hand import digest, write
from tests.steps.test_private_files import LATER, SECRET, assert_no_trace

from .places import assert_sound


@pytest.fixture
def pushed(project, tmp_path, other, no_syncs):
    write(project.root, {".env": SECRET, "app.py": "1"})
    project.adopt()
    project.push(url := str(tmp_path / "remote"))
    other.clone(url)
    return url


def test_no_remote_or_clone_has_a_private_file(project, other, place, no_syncs):
    write(project.root, {".env": SECRET, "app.py": "public text"})
    project.adopt()
    config = project.root / ".ralph-cas/config.toml"
    text = config.read_text().replace("push_secrets = false", "")
    config.write_text(text.replace("[store]", "[store]\npush_secrets = true"))
    write(project.root, {".env": LATER})
    project.snapshot()
    project.remote_add("backup", place.url, everything=True)
    project.push("backup")
    other.clone(place.url)
    assert other.get("app.py") == b"public text"
    assert not (other.root / ".env").exists()
    assert_no_trace(other.root, SECRET, LATER)
    keys = [
        key for folder in ("objects", "entries", "packs", "history") for key in place.keys(folder)
    ]
    sent = b"".join(key.encode() + place.read(key) for key in keys)
    assert b"app.py" in sent
    assert not any(each in sent for s in (SECRET, LATER) for each in (s, digest(s)[:10].encode()))
    assert_sound(other)
    assert other.snapshot().changes == []


def test_a_pull_and_a_join_leave_each_copy_its_own(project, other, pushed):
    write(other.root, {".env": "the clone's"})
    other.snapshot()
    write(project.root, {".env": LATER, "app.py": "2"})
    project.snapshot()
    project.push(pushed)
    other.pull()  # A private change is no reason for a join.
    (project.root / ".env").unlink()
    for side, name in ((project, "a"), (other, "b")):
        write(side.root, {name: name})
        side.snapshot()
    project.push(pushed)
    other.pull(join=True)
    assert other.get(".env") == (other.root / ".env").read_bytes() == b"the clone's"
    assert_no_trace(other.root, SECRET, LATER, b"the clone's")
    assert_sound(other)


def test_a_pull_that_would_share_a_private_file_is_refused(project, other, pushed):
    write(other.root, {".env": LATER})
    project.track([".env"])
    project.push(pushed)
    with pytest.raises(cas.Rejected, match=r"\.env is private here"):
        other.pull()
    assert (other.root / ".env").read_bytes() == LATER
    assert_no_trace(other.root, LATER)
    (other.root / ".env").rename(other.root / "mine.env")
    other.pull()
    assert (other.root / ".env").read_bytes() == SECRET
