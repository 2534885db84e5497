"""What a chmod, a move or a stand-in does to a recorded file."""

import os

import pytest

from tests.by_hand import CONFIG, JOURNALS, stored_at, stored_contents, stored_files, write
from tests.conftest import COMMAND

LOG = "logs/generations.jsonl"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def adopted(project, files):
    write(project.root, files)
    project.adopt()
    return project.root


@pytest.fixture
def loop(project):
    return adopted(project, {".ralph/PROMPT.md": b"prompt", ".ralphrc": b"secret 1"})


@pytest.fixture
def pair(project):
    root = adopted(project, {"assets/a.png": b"A", "assets/b.png": b"B"})
    return root / "assets/a.png", root / "assets/b.png"


def open_copies(root, text):
    plain = (*stored_files(root, "object"), *(root / name for name in JOURNALS))
    holding = [path for path in plain if text in path.read_bytes()]
    holding += (stored_at(root, content) for content in stored_contents(root) if text in content)
    assert holding
    return [path for path in holding if path.stat().st_mode & 0o044]


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("way", ["repair", "restore", "old version"])
def test_a_tracked_file_stays_private(project, loop, way):
    keys = loop / ".ralphrc"
    keys.write_bytes(b"secret 2")
    project.snapshot()
    keys.chmod(0o600)
    assert [note.kind for note in project.verify().notes] == ["changed"]
    assert [change.type for change in project.snapshot().changes] == ["tracked", "mode"]
    assert not open_copies(loop, b"secret ")
    assert not project.snapshot().changes
    keys.unlink()
    {
        "repair": project.repair,
        "restore": lambda: project.restore([".ralphrc"]),
        "old version": lambda: project.restore([".ralphrc"], at="v1"),
    }[way]()
    assert mode(keys) == 0o600
    assert project.verify(strict=True).ok


def test_a_file_made_private_during_a_run_is_put_back_private(project, loop, monkeypatch):
    monkeypatch.chdir(loop)
    (keys := loop / ".ralphrc").write_bytes(b"secret 2")
    job = 'chmod 600 .ralphrc && "$@" snapshot && rm .ralphrc && touch done'
    project.run(["sh", "-c", job, "sh", *COMMAND], guard=True)
    assert (loop / "done").exists()
    assert (keys.read_bytes(), mode(keys)) == (b"secret 2", 0o600)
    assert not open_copies(loop, b"secret ")
    assert project.verify(strict=True).ok


def test_a_restore_keeps_a_mode_that_no_snapshot_saw(project, loop):
    (loop / ".ralphrc").chmod(0o600)
    (loop / ".ralphrc").write_bytes(b"secret 2")
    project.restore([".ralphrc"], at="v1")
    assert mode(loop / ".ralphrc") == 0o600


@pytest.mark.parametrize("what", ["link", "copy", "folder"])
def test_a_slot_stays_private(project, what):
    root = adopted(project, {"assets/a.png": b"private take"})
    name = root / "assets/a.png"
    if what == "copy":
        name.unlink()
        name.write_bytes(b"private take")
    (name.parent if what == "folder" else name).chmod(0o700 if what == "folder" else 0o600)
    before = name.stat()
    assert project.verify().ok
    project.snapshot()
    assert not open_copies(root, b"private take")
    assert (name.stat().st_ino, name.stat().st_mode) == (before.st_ino, before.st_mode)
    name.unlink()
    assert project.repair().ok
    assert mode(name) == 0o600


@pytest.mark.parametrize("lines", [1, 9000])
def test_a_log_stays_private(project, lines):
    root = adopted(project, {"assets/a.png": b"A", LOG: b'{"note":"private"}\n' * lines})
    (root / LOG).chmod(0o600)
    project.snapshot()
    assert not open_copies(root, b"private")
    (root / LOG).unlink()
    assert project.repair().ok
    assert mode(root / LOG) == 0o600


@pytest.mark.parametrize("snapshot_first", [True, False])
def test_a_moved_name_is_not_linked_to(project, pair, snapshot_first):
    a, moved = pair[0], pair[0].with_name("c.jpg")  # A snapshot takes c.png for a renaming.
    a.rename(moved)
    if snapshot_first:
        project.snapshot()
    project.repair()
    project.snapshot()
    assert not a.samefile(moved)
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("then", ["nothing", "promote", "put"])
def test_swapped_slots_share_no_inode(project, pair, source, then):
    a, b = pair
    a.rename(spare := a.with_name("spare"))
    b.rename(a)
    spare.rename(b)
    project.snapshot()
    if then == "promote":
        project.promote("a", "v1")
    elif then == "put":
        project.put(source("a.png", b"A"))
    inodes = [{path.stat().st_ino for path in a.parent.glob(f"{stem}.*")} for stem in "ab"]
    assert inodes[0].isdisjoint(inodes[1])
    assert project.verify(strict=True).ok


def test_slots_that_were_linked_by_hand_are_noted_and_parted(project, pair):
    os.link(pair[0], twin := pair[0].with_name("c.png"))
    project.snapshot()
    assert [(n.kind, n.path) for n in project.verify().notes] == [("unlinked", "assets/c.png")]
    project.repair()
    assert not twin.samefile(pair[0])
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("stand_in", ["folder", "symlink"])
def test_a_stand_in_is_not_a_required_file(project, loop, stand_in):
    (prompt := loop / ".ralph/PROMPT.md").unlink()
    prompt.mkdir() if stand_in == "folder" else prompt.symlink_to("nowhere")
    assert [(p.kind, p.path) for p in project.verify().problems] == [
        ("missing", ".ralph/PROMPT.md")
    ]
    if stand_in == "folder":
        assert not project.repair().ok
        prompt.rmdir()
    assert project.repair().ok
    assert prompt.read_bytes() == b"prompt"


def test_repair_names_the_current_file_and_gives_no_stale_advice(project, source):
    project.put(source("scene.png", b"one"))
    project.put(source("scene.png", b"two"))
    project.promote("scene", "v1")
    (name := project.root / "assets/scene.png").chmod(0o644)
    name.write_bytes(b"scribble")
    done = project.repair()
    assert [each.path for each in done.rescued] == ["assets/scene.png"]
    assert [each.detail for each in done.mended] == ["no longer holds scene@v1"]


def test_get_to_a_device(cli, pair):
    assert cli("get", "a", "-o", "/dev/null").stdout == "a@v1 written to /dev/null\n"
    assert cli("get", "a", "-o", "/dev/stdout").stdout == "A"


def test_verify_counts_one_byte_and_names_the_config_once(project, cli):
    root = adopted(project, {"assets/a.png": b"A", LOG: b"{}\n"})
    (root / LOG).write_bytes(b"{}\n{")
    (root / CONFIG).write_text("nonsense")
    said = cli("verify", code=1).stdout
    assert said.count(CONFIG) == 1
    assert "1 byte " in said
