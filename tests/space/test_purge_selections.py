"""Choosing many versions to purge, and the disk that this frees."""

import json
import random
import time
from datetime import datetime

import pytest

import cas
from cas.store import journal
from tests.by_hand import JOURNALS, digest, write

pytestmark = pytest.mark.usefixtures("no_syncs")


def record(project, path, *contents):
    for content in contents:
        write(project.root, {path: content})
        project.track(project.root / path)


def refs(purge):
    return [item.ref for item in purge.items]


def stored_bytes(project):
    vault = project.root / ".ralph-cas/vault"
    found = (p for top in ("objects", "entries", "packs") for p in (vault / top).rglob("*"))
    return sum(path.stat().st_blocks * 512 for path in found if path.is_file())


@pytest.fixture
def notes(project):
    record(project, "docs/a.md", *(b"state %d" % number for number in range(1, 7)))
    project.tag("docs/a.md@v2", "sent")
    return project


def test_a_range_passes_over_what_is_current_or_tagged(notes, cli):
    printed = cli("purge", "docs/a.md@v1..v12", "--yes").stdout
    assert "docs/a.md@v2 is tagged sent" in printed and "docs/a.md@v6 is the current" in printed
    assert [v.version for v in notes.show("docs/a.md").versions if not v.purged] == [2, 6]
    assert notes.get("docs/a.md@v2") == b"state 2" and notes.verify(strict=True).ok
    assert notes.purge("docs/a.md@1..5").items == []


@pytest.mark.parametrize("path", ["docs/a.md", "docs", "."])
def test_the_last_states_can_be_kept(notes, path):
    assert refs(notes.purge(path, keep_last=2)) == [f"docs/a.md@v{n}" for n in (1, 3, 4)]
    assert notes.purge(path, keep_last=9).items == []


def test_old_states_go_but_not_the_last_of_a_deleted_file(project):
    record(project, "a.md", b"a1", b"a2")
    record(project, "b.md", b"b1", b"b2")
    (project.root / "b.md").unlink()
    project.snapshot()
    time.sleep(0.02)
    moment = datetime.now()
    time.sleep(0.02)
    record(project, "a.md", b"a3", b"a4")
    assert refs(project.purge(".", older_than=moment)) == ["a.md@v1", "a.md@v2", "b.md@v1"]
    assert project.purge("a.md", older_than="14d").items == []


def test_a_folder_spares_the_takes_that_others_were_made_from(project):
    for content in (b"one", b"two", b"three"):
        project.put(content, "s.png")
    project.put(b"cut", "render.mp4", inputs=["s@v1"])
    assert refs(project.purge("assets", keep_last=1)) == ["s@v2"]
    assert refs(project.purge("s", keep_last=1)) == ["s@v1", "s@v2"]


@pytest.mark.parametrize(
    ("named", "options"),
    [
        ("docs/a.md@v5..v3", {}),
        ("docs/a.md", {"keep_last": 0}),
        ("docs/a.md@v1", {"keep_last": 1}),
        ("nothing", {"keep_last": 1}),
        ((), {"keep_last": 1}),
        ((), {"older_than": "0s"}),
        ("docs/a.md", {"rescued": True}),
        ((), {"unrecorded": True, "older_than": "0s"}),
    ],
)
def test_an_unclear_selection_purges_nothing(notes, named, options):
    with pytest.raises(cas.Rejected):
        notes.purge(named, yes=True, **options)
    assert notes.ls("docs")[0].versions == 6


def test_rescued_bytes_go_unless_their_records_were_lost(project):
    record(project, "plan.md", b"first", b"second")
    for path in JOURNALS:
        (project.root / path).unlink()
    with pytest.raises(cas.Damaged):
        project.purge(unrecorded=True, yes=True)
    project.repair()
    project.put(b"take", "s.png")
    (project.root / "assets/s.png").unlink()
    write(project.root, {"assets/s.png": b"scribble"})
    project.repair()

    assert project.purge(rescued=True, older_than="1d").items == []
    assert refs(project.purge(rescued=True, yes=True)) == [digest(b"scribble")[:16]]
    assert project.purge(unrecorded=True, yes=True).items == []
    assert project.get(digest(b"first")) == b"first"


def test_what_a_killed_put_left_can_be_freed(project, monkeypatch, cli):
    def stop(*_):
        raise KeyboardInterrupt

    project.put(b"kept", "s.png")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "append", stop)
        project.put(random.Random(0).randbytes(1 << 20), "s.png")
    project.repair()
    assert project.du().classes["unrecorded"] == 2 << 20
    assert "purge --unrecorded" in cli("du").stdout
    assert project.purge(unrecorded=True).freed_disk_bytes == 2 << 20

    done = json.loads(cli("purge", "--unrecorded", "--yes", "--json").stdout)

    assert (done["freed_disk_bytes"], project.du().classes["unrecorded"]) == (2 << 20, 0)
    assert project.get("s") == b"kept" and project.verify(strict=True).ok


def history(kind):
    """Ten states of a file of text that grows, is partly rewritten, or is replaced."""
    source = random.Random(1)
    content = source.randbytes(200_000).hex().encode()
    for _ in range(10):
        new = source.randbytes(30_000).hex().encode()
        content = {"grows": content + new, "churns": content[60_000:] + new, "new": new}[kind]
        yield content


@pytest.mark.parametrize("kind", ["grows", "churns", "new"])
@pytest.mark.parametrize("selection", ["v1..v9", "v3..v6"])
def test_purge_foretells_the_disk_that_deltas_free(project, kind, selection):
    record(project, "table.csv", *(states := list(history(kind))))
    before, told = stored_bytes(project), project.purge(f"table.csv@{selection}")

    done = project.purge(f"table.csv@{selection}", yes=True)

    assert done.freed_disk_bytes == max(before - stored_bytes(project), 0)
    print(before, told.freed_bytes, told.freed_disk_bytes, done.freed_disk_bytes)
    assert abs(told.freed_disk_bytes - done.freed_disk_bytes) < before / 5
    assert project.get("table.csv@v10") == states[-1] and project.verify(strict=True).ok


def test_du_names_the_files_whose_history_costs_most(project, cli):
    record(project, "small.md", b"one", b"two")
    table = random.Random(2).randbytes(1_000_000).hex().encode()
    record(project, "table.csv", table)
    first = project.du().files[0].bytes
    record(project, "table.csv", *(table + b"a line\n" * count for count in (1, 2, 3)))

    files = project.du().files

    assert [(each.path, each.versions) for each in files] == [("table.csv", 4), ("small.md", 2)]
    assert 0 < files[0].bytes - first <= 3 * 4096
    assert "table.csv" in cli("du").stdout


def test_purge_foretells_the_disk_of_checkpoints_on_several_branches_of_deltas(project):
    source = random.Random(1)
    frozen = source.randbytes(1 << 20)
    record(project, "model.pt", *(source.randbytes(1 << 16) + frozen for _ in range(12)))
    told = project.purge("model.pt@v1..v5").freed_disk_bytes
    assert told == pytest.approx(project.purge("model.pt@v1..v5", yes=True).freed_disk_bytes, 0.1)
