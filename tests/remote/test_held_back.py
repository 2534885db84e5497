"""A file that git ignores, and that no rule asks for, stays out of a remote."""

import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import cas
from cas.store import git as asking
from cas.store.vault import Vault

pytestmark = pytest.mark.usefixtures("no_syncs")

ROWS = random.Random(1).randbytes(40_000)


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def write(project, name, data):
    (path := Path(project.root, name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@pytest.fixture
def repository(project, tmp_path):
    git(project.root, "init")
    write(project, ".gitignore", b"data/\n*.db\n")
    write(project, "data/rows.bin", ROWS)
    write(project, "app.py", b"code\n")
    project.adopt()
    project.remote_add("origin", tmp_path / "remote")
    return project


@pytest.fixture
def clone(tmp_path):
    def make(name="clone"):
        (copy := cas.Project(tmp_path / name)).clone(tmp_path / "remote")
        return copy

    return make


def names(copy):
    paths = (path.relative_to(copy.root) for path in Path(copy.root).rglob("*") if path.is_file())
    return {str(path) for path in paths if "/." not in f"/{path}"}


def test_it_stays_here_and_a_clone_never_records_its_deletion(repository, clone, cli):
    assert [each.held_back for each in repository.status().unpushed] == [1]
    assert "1 file that git ignores" in cli("push").stdout
    copy = clone()
    assert names(copy) == {"app.py"}
    assert copy.verify(strict=True).ok
    with pytest.raises(cas.NotFound, match="never sent"):
        copy.get("data/rows.bin")
    write(copy, "app.py", b"more code\n")
    assert [change.name for change in copy.snapshot().changes] == ["app.py"]
    copy.push()
    repository.pull()
    assert Path(repository.root, "data/rows.bin").read_bytes() == ROWS


def test_content_that_a_sent_file_has_too_is_sent(repository, clone):
    write(repository, "copy.bin", ROWS)
    repository.snapshot()
    assert [each.held_back for each in repository.status().unpushed] == [0]
    repository.push()
    assert clone().get("copy.bin") == ROWS


def test_an_earlier_state_that_was_sent_does_not_make_it_look_deleted(repository, clone):
    write(repository, "late.csv", b"public\n")
    repository.snapshot()
    repository.push()
    write(repository, ".gitignore", b"late.csv\n")
    write(repository, "late.csv", b"not for others\n")
    repository.snapshot()
    assert repository.push().held_back == 2  # data/ is no longer ignored, but once was.
    copy = clone()
    assert names(copy) == {"app.py"}
    assert not copy.snapshot().changes
    assert copy.verify(strict=True).ok


@pytest.mark.parametrize("way", ["everything", "track"])
def test_it_is_sent_once_the_user_asks(repository, clone, tmp_path, cli, way):
    repository.push()
    copy = clone()
    if way == "track":
        repository.track(["data/"])
    else:
        cli("remote", "add", "origin", tmp_path / "remote", "--everything")
    assert repository.push().held_back == 0
    copy.pull()
    assert Path(copy.root, "data/rows.bin").read_bytes() == ROWS
    assert copy.verify(strict=True).ok


def test_it_is_never_the_base_of_what_is_sent(repository, clone, tmp_path):
    private, shared = random.Random(2).randbytes(30_000), random.Random(3).randbytes(200_000)
    write(repository, ".gitignore", b"part-1.bin\ndata/\n")
    for name, data in (("part-1.bin", shared + private), ("part-2.bin", shared)):
        write(repository, name, data)
        repository.snapshot()
    assert repository.du().files[0].bytes > 20 * repository.du().files[2].bytes  # It is a delta.
    repository.push()
    assert Path(clone().root, "part-2.bin").read_bytes() == shared
    sent = b"".join(p.read_bytes() for p in (tmp_path / "remote").rglob("*") if p.is_file())
    assert shared[:64] in sent
    assert private[:64] not in sent


def test_every_way_that_git_ignores_counts_and_a_committed_file_is_sent(repository, clone):
    for name in ("forced.db", ":odd.db", "mine.txt", "lib/a.tmp", "lib/a.c", "data/lib/b.c"):
        write(repository, name, name.encode())
    write(repository, "lib/.gitignore", b"*.tmp\n")
    git(repository.root, "add", "-f", "forced.db")
    for inner in ("lib", "data/lib"):
        git(f"{repository.root}/{inner}", "init")
    repository.snapshot()
    write(repository, ".git/info/exclude", b"mine.txt\n")
    repository.push()
    assert names(clone()) == {"app.py", "forced.db", "lib/a.c"}


def test_git_is_asked_only_about_new_files(repository, monkeypatch):
    asked, ask = [], asking.ask
    monkeypatch.setattr(asking, "ask", lambda *a, **k: asked.append(k["given"]) or ask(*a, **k))
    write(repository, "app.py", b"edited\n")
    repository.snapshot()
    assert not asked
    write(repository, "a.py", b"a\n")
    write(repository, "b.py", b"b\n")
    repository.snapshot()
    assert asked == [b"./a.py\0./b.py"]


def test_nothing_is_pushed_where_git_cannot_answer(repository, tmp_path):
    write(repository, ".git/config", b"[broken")
    write(repository, "new.db", b"rows")
    repository.snapshot()
    with pytest.raises(cas.Failed, match="git cannot say"):
        repository.push()
    assert not (tmp_path / "remote").exists()


@pytest.mark.parametrize(("pattern", "arrives"), [(b"*.db", False), (b"*-wal", True)])
def test_a_databases_side_file_stays_or_goes_with_it(repository, clone, tmp_path, pattern, arrives):
    write(repository, ".gitignore", pattern)
    with closing(sqlite3.connect(f"{repository.root}/app.db", isolation_level=None)) as database:
        database.execute("pragma journal_mode = wal")
        database.execute("create table rows as select 1")
        repository.snapshot()
        side = repository.show("app.db-wal").blake3
        repository.push()
    copy = clone()
    assert Vault.of(str(copy.root)).has(side) == ("app.db" in names(copy)) == arrives
    assert copy.verify().ok
