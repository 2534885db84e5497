import errno
import itertools
import os
import shutil
from contextlib import suppress

import pytest

import cas
from cas.steps import undo as undoing
from cas.store import disk
from tests.by_hand import digest, git, stored_contents, write
from tests.conftest import failing, run_cli

from .conftest import whole_tree

SECRET, LATER = b"TOKEN=made-up-7c1f09a2be\n", b"TOKEN=made-up-55d0e4417a\n"


@pytest.fixture
def adopted(project):
    write(project.root, {".env": SECRET, "app.py": "print(1)\n"})
    (project.root / ".env").chmod(0o640)
    project.adopt()
    return project


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def holding(folder, content):
    return [path for path in files_in(folder) if content in path.read_bytes()]


def assert_no_trace(root, *secrets):
    """In no file but .env, nor in any decoded content, as bytes or as the start of a digest."""
    texts = [path.read_bytes() for path in files_in(root) if path.name != ".env"]
    texts += [*stored_contents(root), *(os.fsencode(path) for path in files_in(root))]
    for secret in secrets:
        name = digest(secret)
        for trace in (secret.strip(), name[:10].encode(), name[2:12].encode(), bytes.fromhex(name)):
            assert not any(trace in text for text in texts)


def change(project, contents):
    write(project.root, contents)
    return project.snapshot()


def test_one_undo_brings_back_all_that_git_clean_took(project, cli):
    root = project.root
    write(root, {".gitignore": "data/\n.env\n", "app.py": "1"})
    for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "start")):
        git(root, *command)
    write(root, {"data/a.csv": "1", "notes.txt": "mine", ".env": SECRET, ".ssh/deploy": "key"})
    (root / ".env").chmod(0o640)
    before, dated = whole_tree(root), (root / ".env").stat().st_mtime_ns
    cli("adopt")
    git(root, "clean", "-fdxq")
    assert not (root / ".env").exists()
    assert ".env" in cli("undo").stdout
    assert whole_tree(root) == before
    assert (root / ".env").stat().st_mtime_ns == dated
    cli("verify", "--strict")
    assert_no_trace(root, SECRET)


def test_every_step_can_be_gone_back_to(adopted):
    root, trees = adopted.root, {}

    def step():
        adopted.snapshot()
        trees[adopted.history()[-1].step] = whole_tree(root)

    step()
    write(root, {".env": LATER, "conf/a.key": "k", "#.env#": "copy", "app.py": "2"})
    (root / "empty").mkdir()
    (root / ".aws").mkdir()
    step()
    write(root, {"empty/b.pem": "p", ".aws/config": "p", ".claude/settings.local.json": "{}"})
    (root / "conf/a.key").unlink()
    (root / ".env").chmod(0o600)
    step()
    (root / "conf").rmdir()
    (root / ".env").unlink()
    write(root, {"conf": "now a file", ".env/inner": "now a folder"})
    (root / "link.env").symlink_to("conf")
    step()
    for one, other in itertools.permutations(trees, 2):
        for number in (one, other):
            adopted.undo(to=number)
            assert whole_tree(root) == trees[number]
    assert adopted.verify(strict=True).ok
    assert [text for text in stored_contents(root) if text in (b"k", b"p", b"{}", b"copy")] == []


def test_get_and_restore_bring_back_a_version_with_its_mode(adopted, tmp_path, cli):
    env = adopted.root / ".env"
    first = adopted.history()[-1].time
    assert [(c.type, c.name) for c in change(adopted, {".env": LATER}).changes] == [
        ("private", ".env")
    ]
    assert cli("get", ".env@v1").stdout.encode() == SECRET
    adopted.export(".env", tmp_path / "out")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o640
    write(adopted.root, {".env": "unrecorded"})
    adopted.restore([".env"], at=first)
    assert (env.read_bytes(), adopted.get(".env@v3")) == (SECRET, b"unrecorded")
    env.unlink()
    adopted.restore([".env@v2"])
    assert (env.read_bytes(), env.stat().st_mode & 0o777) == (LATER, 0o640)
    env.unlink()
    adopted.restore(["."])
    assert env.read_bytes() == LATER
    assert_no_trace(adopted.root, SECRET, LATER, b"unrecorded")


def test_no_private_byte_is_written_in_the_project_as_it_is_stored(adopted, own_home, monkeypatch):
    write_bytes, places = disk.write, []

    def watching(descriptor, data):
        if LATER in bytes(data):
            places.append(os.fstat(descriptor).st_ino)
        write_bytes(descriptor, data)

    monkeypatch.setattr(disk, "write", watching)
    change(adopted, {".env": LATER})

    assert places == [path.stat().st_ino for path in holding(own_home, LATER)] != []


def test_no_report_shows_a_private_file_or_its_digest(adopted, cli, tmp_path):
    change(adopted, {".env": LATER})
    page = tmp_path / "page.html"
    for ask in (lambda: adopted.show(".env"), lambda: adopted.diff(".env@v1", "app.py")):
        with pytest.raises(cas.Rejected, match="is private"):
            ask()
    adopted.audit(html=page)
    said = repr([adopted.ls(), adopted.history(), adopted.audit(), adopted.du(), adopted.verify()])
    said += repr(adopted.purge([".env@v1"])) + page.read_text()
    assert ".env" in said
    for secret in (SECRET, LATER):
        assert secret.decode().strip() not in said and digest(secret)[:10] not in said


def test_a_copy_without_the_file_passes_and_keeps_its_own(adopted, tmp_path):
    change(adopted, {".env": LATER})
    leaving_out = shutil.ignore_patterns(".env")
    copy = cas.Project(shutil.copytree(adopted.root, tmp_path / "copy", ignore=leaving_out))
    assert_no_trace(copy.root, SECRET, LATER)
    assert copy.verify(strict=True).ok
    assert copy.snapshot().changes == []
    with pytest.raises(cas.NotFound):
        copy.get(".env")
    change(copy, {".env": "its own"})
    assert copy.undo(2).unavailable == [".env"]
    assert (copy.get(".env"), adopted.get(".env")) == (b"its own", LATER)
    assert (copy.root / ".env").read_bytes() == b"its own"


def test_undo_in_a_copy_leaves_the_file_that_came_with_it(adopted, tmp_path):
    change(adopted, {"a.key": "added"})
    copy = cas.Project(shutil.copytree(adopted.root, tmp_path / "copy", copy_function=shutil.copy))
    copy.undo(to=1)
    assert (copy.root / ".env").read_bytes() == SECRET
    assert copy.get("a.key") == (copy.root / "a.key").read_bytes()


def test_a_move_keeps_it_and_repair_brings_it_back(adopted, tmp_path):
    before = whole_tree(adopted.root)
    moved = cas.Project(adopted.root.rename(tmp_path / "moved"))
    assert moved.get(".env") == SECRET
    moved.snapshot()
    shutil.rmtree(moved.root)
    run_cli(tmp_path, "repair", "-C", moved.root)
    assert whole_tree(moved.root) == before
    assert moved.verify(strict=True).ok


def test_purge_and_forget_drop_the_bytes(adopted, own_home, cli):
    change(adopted, {".env": LATER})
    with pytest.raises(cas.Rejected, match="current version"):
        adopted.purge([".env@v2"], yes=True)
    assert holding(own_home, SECRET)
    assert [item.ref for item in adopted.purge(["."], keep_last=1, yes=True).items] == [".env@v1"]
    assert holding(own_home, SECRET) == []
    assert adopted.verify(strict=True).ok
    assert adopted.undo(2).unavailable == [".env"]
    cli("projects", "forget", adopted.root)
    assert holding(own_home, LATER) == []
    assert adopted.verify().ok


def test_verify_finds_damage_and_repair_mends_what_it_can(adopted, own_home):
    change(adopted, {".env": LATER})
    for content in (SECRET, LATER):
        (path,) = holding(own_home, content)
        path.unlink()
        path.write_bytes(content.upper())
    assert [each.kind for each in adopted.verify().problems] == ["lost", "corrupt"]
    assert [each.kind for each in adopted.repair().remaining] == ["lost"]
    adopted.purge([".env@v1"], yes=True)
    assert adopted.verify(strict=True).ok
    (journal,) = own_home.rglob("private/files/journal.jsonl")
    journal.write_bytes(journal.read_bytes().replace(b'"adopt"', b'"adapt"'))
    assert [each.kind for each in adopted.verify().problems] == ["journal"]
    assert adopted.repair().ok
    assert b'".env"' not in (adopted.root / ".ralph-cas/journal.jsonl").read_bytes()
    assert adopted.get(".env") == LATER


@pytest.mark.parametrize("where", [os.devnull, "inside"])
def test_without_a_data_folder_it_is_named_as_left_out(project, monkeypatch, where):
    monkeypatch.setenv("RALPH_CAS_HOME", str(project.root / "node_modules" / where))
    write(project.root, {".env": SECRET, "app.py": "1"})
    assert "no data folder" in dict(project.adopt().skipped)[".env"]
    assert project.get("app.py") == b"1"
    assert project.verify().ok
    assert_no_trace(project.root, SECRET)


def test_ignoring_or_naming_a_secret_still_decides(adopted):
    adopted.track(["*.pem", "keys/"], ignore=True)
    adopted.track([".env"])
    change(adopted, {"a.pem": "1", "keys/b.key": "2", "node_modules/x/.env": "3", "c.key": "4"})
    assert SECRET in stored_contents(adopted.root)
    assert {item.name for item in adopted.ls() if item.type == "private"} == {".env", "c.key"}
    assert adopted.verify(strict=True).ok


@pytest.mark.parametrize("call", ["write", "rename", "link", "remove"])
def test_an_undo_that_fails_anywhere_is_whole_or_not_made(adopted, monkeypatch, call):
    root, real = adopted.root, getattr(disk, call)
    before = whole_tree(root)
    for count in itertools.count():
        (root / ".env").unlink()
        change(adopted, {"app.py": "2", "new.key": "k"})
        after, number, calls = whole_tree(root), adopted.history()[-1].step, itertools.count()

        def failing_once(*arguments, calls=calls, count=count):
            return (failing(errno.EIO) if next(calls) == count else real)(*arguments)

        with monkeypatch.context() as patch, suppress(cas.CasError):
            patch.setattr(disk, call, failing_once)
            adopted.undo(number)
        assert adopted.snapshot().changes == []
        assert whole_tree(root) == (before if adopted.history()[-1].undid else after)
        adopted.undo(to=1)
        assert whole_tree(root) == before
        if next(calls) <= count:
            break
    assert adopted.verify(strict=True).ok


def test_bytes_in_the_way_are_rescued_privately(adopted, monkeypatch):
    change(adopted, {".env": "second"})
    record = undoing.snapshot

    def then_edit(*arguments, **options):
        taken = record(*arguments, **options)
        write(adopted.root, {".env": LATER})
        return taken

    monkeypatch.setattr(undoing, "snapshot", then_edit)
    adopted.undo()
    assert (adopted.root / ".env").read_bytes() == SECRET
    assert [adopted.get(each.blake3) for each in adopted.rescued()] == [LATER]
    assert_no_trace(adopted.root, SECRET, LATER)
    adopted.purge(rescued=True, yes=True)
    assert adopted.rescued() == []


def test_a_put_never_makes_a_take_of_a_private_file_in_its_way(adopted):
    change(adopted, {"assets/deck.key": LATER})
    with pytest.raises(cas.Rejected, match="is a private file"):
        adopted.put(b"slides", "deck", ext=".key")
    assert LATER not in stored_contents(adopted.root)


def test_a_loops_sandbox_key_has_a_private_history(project):
    write(project.root, {".ralph/PROMPT.md": "Work.", ".ralph/e2b_api_key": "made-up"})
    project.adopt()
    assert {item.name: item.type for item in project.ls()}[".ralph/e2b_api_key"] == "private"
