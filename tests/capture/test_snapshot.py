"""What a snapshot records, and what it leaves for the next."""

import os

import pytest

import cas
from cas.capture import free_space as room
from cas.capture import snapshot
from cas.store import disk, files
from tests.by_hand import write

from .tools import AGENT, PLAN, journal, on_linux, set_floor, takes


def test_edits_and_deletions_are_history_and_files_are_never_linked(loop):
    spec = loop.root / ".ralph/specs/flags.md"
    spec.write_text("edited")
    assert [(c.name, c.version) for c in loop.snapshot().changes] == [(".ralph/specs/flags.md", 2)]
    assert spec.stat().st_nlink == 1
    spec.unlink()

    assert [(change.type, change.name) for change in loop.snapshot().changes] == [
        ("deleted", ".ralph/specs/flags.md"),
        ("tracked", ".ralph/specs"),
    ]
    assert takes(loop, ".ralph/specs/flags.md") == [b"-l counts lines\n", b"edited"]
    assert loop.verify().ok


def test_a_required_file_that_is_gone_is_a_problem(loop):
    (loop.root / AGENT).unlink()

    assert loop.snapshot().missing == [AGENT]
    assert [problem.kind for problem in loop.verify().problems] == ["missing"]


def test_touching_or_saving_the_same_bytes_records_nothing(loop):
    before = journal(loop)
    os.utime(loop.root / AGENT)
    write(loop.root, {"new": PLAN})
    (loop.root / "new").rename(loop.root / ".ralph/fix_plan.md")

    assert loop.snapshot().changes == []
    assert journal(loop) == before


def test_an_edit_that_keeps_size_and_mtime_is_recorded_however_soon_it_comes(loop):
    path = loop.root / AGENT
    status = path.stat()
    edits = [b"%011d\n" % number for number in range(10)]
    for content in edits:
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        loop.snapshot()

    assert takes(loop, AGENT)[1:] == edits


def test_unchanged_files_are_not_read_again(loop, monkeypatch):
    opened, real = [], files.open_to_read
    monkeypatch.setattr(files, "open_to_read", lambda path: opened.append(path) or real(path))

    loop.snapshot()

    assert opened
    assert [path for path in opened if path.endswith(".md")] == []


@on_linux
def test_a_slot_that_is_open_for_writing_is_left_for_the_next_snapshot(loop):
    name = "assets/clip.mp4"
    write(loop.root, {"assets/other.png": "O"})
    loop.adopt()
    with open(loop.root / name, "wb", buffering=0) as file:
        file.write(b"first half, ")
        taken = loop.snapshot()
        assert (taken.busy, taken.changes) == ([name], [])
        file.write(b"second half")

    assert len(loop.snapshot().changes) == 1
    assert loop.get(name) == b"first half, second half"


@pytest.mark.usefixtures("no_reflinks")
def test_a_file_that_changes_while_it_is_copied_is_not_stored_torn(loop, monkeypatch):
    path, size = loop.root / AGENT, 3 * files.CHUNK_BYTES
    path.write_bytes(b"a" * size)
    status, real = path.stat(), disk.write

    def write_and_interfere(descriptor, data):
        monkeypatch.setattr(disk, "write", real)
        path.write_bytes(b"b" * size)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        real(descriptor, data)

    monkeypatch.setattr(disk, "write", write_and_interfere)

    assert loop.snapshot().busy == [AGENT]
    loop.snapshot()
    assert takes(loop, AGENT)[1:] == [b"b" * size]


def test_links_are_kept_and_pipes_are_named_as_skipped(loop):
    specs = loop.root / ".ralph/specs"
    (specs / "dangling").symlink_to("nowhere")
    (specs / "looping").symlink_to(".")
    os.mkfifo(specs / "pipe")

    taken = loop.snapshot()

    assert [os.path.basename(path) for path, _ in taken.skipped] == ["pipe"]
    assert [os.path.basename(change.name) for change in taken.changes] == ["dangling", "looping"]


def test_a_rewritten_log_is_reported_and_its_lines_come_back(loop):
    log = loop.root / ".ralph/logs/metrics.jsonl"
    log.write_text("")

    assert loop.snapshot().damaged_logs == [".ralph/logs/metrics.jsonl"]
    loop.restore(log)
    assert log.read_text() == '{"loop":1}\n'


@on_linux
def test_a_log_that_is_being_written_again_whole_is_no_breach(loop):
    before = journal(loop)
    with open(loop.root / ".ralph/logs/metrics.jsonl", "w") as file:
        assert loop.snapshot().damaged_logs == []
        assert journal(loop) == before
        file.write('{"loop":1}\n{"loop":2}\n')

    assert [change.size for change in loop.snapshot().changes] == [11]


def test_a_candidate_is_kept_even_if_it_appears_after_its_line_was_sealed(project):
    write(project.root, {".ml-ralph/log.jsonl": '{"type":"eval","candidate":"subs/a.csv"}\n'})
    project.track([".ml-ralph/log.jsonl"], log=True)
    write(project.root, {"subs/a.csv": "id,score", "subs/never-scored.csv": "x"})

    assert [change.name for change in project.snapshot().changes] == ["subs/a.csv"]


def test_below_the_floor_small_files_are_still_copied(loop, monkeypatch):
    set_floor(loop, 1)
    write(loop.root, {AGENT: "small", ".ralph/specs/large.md": "x" * 1000})
    monkeypatch.setattr(room, "free_bytes", lambda root: (1 << 20) + 100)

    taken = snapshot.capture(loop._store, unattended=True).snapshot

    assert (taken.no_room, taken.busy) == ([".ralph/specs/large.md"], [])
    assert [change.name for change in taken.changes] == [AGENT]
    assert len(loop.snapshot().changes) == 1  # Asked for by hand, it may use the reserve.


def test_a_mistake_in_the_config_is_named_and_capture_goes_on(loop, cli):
    config = loop.root / ".ralph-cas/config.toml"
    config.write_text(config.read_text().replace('owner = "user"', 'owner = "me"', 1))
    write(loop.root, {AGENT: "edited"})

    assert "].owner: expected" in cli("snapshot", code=1).stderr
    assert loop.get(AGENT) == b"edited"


def test_ls_get_and_purge_work_on_tracked_files(loop, cli):
    write(loop.root, {AGENT: "second"})
    loop.snapshot()

    assert AGENT in cli("ls").stdout
    assert cli("get", f"{AGENT}@v1").stdout == "Run pytest.\n"
    cli("purge", f"{AGENT}@v1", "--yes")
    with pytest.raises(cas.Rejected, match="purged"):
        loop.restore(AGENT, at="v1")
    assert loop.verify().ok


def test_a_commit_made_while_a_snapshot_copies_is_built_upon(loop, monkeypatch):
    real = snapshot._copy_in

    def copy_and_interfere(*given):
        real(*given)
        loop.put(b"meanwhile", "note.txt")

    monkeypatch.setattr(snapshot, "_copy_in", copy_and_interfere)
    (loop.root / AGENT).write_text("edited")
    loop.snapshot()

    assert takes(loop, AGENT)[-1] == b"edited"
    assert loop.get("note") == b"meanwhile"
    assert loop.verify().ok
