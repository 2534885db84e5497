import shutil
import time
from datetime import UTC, datetime

import pytest

import cas
from tests.by_hand import damage_stored, write

from .tools import AGENT, LOOP, journal, state, takes, working_files

SPEC = ".ralph/specs/flags.md"


def now():
    time.sleep(0.002)
    moment = datetime.now(UTC)
    time.sleep(0.002)
    return moment


def test_a_deleted_folder_comes_back_even_after_its_loss_was_recorded(loop, cli):
    shutil.rmtree(loop.root / ".ralph")
    loop.snapshot()

    assert "restored .ralph/PROMPT.md" in cli("restore", ".ralph").stdout
    assert {name: (loop.root / name).read_text() for name in LOOP} == LOOP
    assert loop.verify(strict=True).ok


def test_what_is_in_the_way_is_stored_and_unknown_files_stay(loop):
    write(loop.root, {AGENT: "never stored", ".ralph/scratch": "mine", ".ralph/specs/new": "new"})

    loop.restore(".ralph")

    assert takes(loop, AGENT) == [b"Run pytest.\n", b"never stored", b"Run pytest.\n"]
    assert (loop.root / AGENT).read_text() == LOOP[AGENT]
    assert (loop.root / ".ralph/scratch").read_text() == "mine"
    assert (loop.root / ".ralph/specs/new").read_text() == "new"


def test_restoring_what_is_there_changes_nothing(loop):
    before = journal(loop), working_files(loop.root)

    assert not any(each.changed for each in loop.restore("."))
    assert (journal(loop), working_files(loop.root)) == before


@pytest.mark.parametrize(("path", "at"), [(AGENT, "v1"), (AGENT, "1"), (f"{AGENT}@v1", None)])
def test_a_version_is_restored_by_number(loop, path, at):
    write(loop.root, {AGENT: "second"})
    loop.snapshot()

    loop.restore(path, at=at)

    assert (loop.root / AGENT).read_text() == LOOP[AGENT]


def test_a_folder_is_set_back_to_a_time_and_later_files_stay(loop):
    write(loop.root, {AGENT: "second"})
    loop.snapshot()
    moment = now()
    write(loop.root, {AGENT: "third", ".ralph/specs/later.md": "later"})
    (loop.root / SPEC).unlink()
    loop.snapshot()

    loop.restore(".ralph", at=moment.isoformat())

    held = [(loop.root / name).read_text() for name in (AGENT, SPEC, ".ralph/specs/later.md")]
    assert held == ["second", LOOP[SPEC], "later"]


def test_each_version_keeps_its_executable_bit(loop):
    (loop.root / AGENT).chmod(0o755)
    loop.snapshot()

    loop.restore(AGENT, at="v1")
    assert not (loop.root / AGENT).stat().st_mode & 0o111
    loop.restore(AGENT, at="v2")
    assert (loop.root / AGENT).stat().st_mode & 0o100


def test_a_slot_is_restored_by_version_and_the_edit_is_kept(project):
    write(project.root, {"assets/s.png": "A"})
    project.adopt()
    write(project.root, {"assets/s.png": "painted over"})

    project.restore(project.root / "assets/s.png")

    assert (project.root / "assets/s.png").read_text() == "A"
    assert project.get("s@v2") == b"painted over"
    assert project.verify().problems == []


@pytest.mark.parametrize(
    ("path", "at", "cause"),
    [
        ("nothing.md", None, "no slot, file or hash"),
        ("../outside", None, "no slot, file or hash"),
        (AGENT, "v9", "no version"),
        (".ralph", "v1", "own version numbers"),
        (AGENT, "2001-01-01", "had been recorded"),
        (AGENT, "teatime", "teatime"),
        (".ralph/logs/metrics.jsonl", "1h", "only grows"),
    ],
)
def test_a_bad_request_is_refused_with_nothing_changed(loop, path, at, cause):
    write(loop.root, {AGENT: "edited"})
    before = journal(loop), working_files(loop.root)

    with pytest.raises(cas.Rejected, match=cause):
        loop.restore(path, at=at)

    assert (journal(loop), working_files(loop.root)) == before


def test_a_folder_in_the_way_is_refused_and_kept(loop):
    (loop.root / AGENT).unlink()
    write(loop.root, {f"{AGENT}/inner": "mine"})

    with pytest.raises(cas.Rejected, match="is a folder"):
        loop.restore(AGENT)

    assert (loop.root / AGENT / "inner").read_text() == "mine"


def test_a_file_that_became_a_folder_does_not_stop_the_rest(loop):
    (loop.root / SPEC).unlink()
    write(loop.root, {f"{SPEC}/inner": "inner"})
    loop.snapshot()
    shutil.rmtree(loop.root / ".ralph")
    loop.snapshot()

    loop.restore(".ralph")

    assert (loop.root / SPEC / "inner").read_text() == "inner"
    assert (loop.root / AGENT).exists()


def test_nothing_is_written_through_a_symlink(loop, source):
    outside = source("flags.md", b"not ours")
    (loop.root / AGENT).unlink()
    (loop.root / AGENT).symlink_to(outside)
    shutil.rmtree(loop.root / ".ralph/specs")
    (loop.root / ".ralph/specs").symlink_to(outside.parent)

    loop.restore(AGENT)
    with pytest.raises(cas.Rejected, match="symlink"):
        loop.restore(".ralph")

    assert outside.read_bytes() == b"not ours"
    assert (loop.root / AGENT).read_text() == LOOP[AGENT]


def test_a_damaged_copy_is_never_restored(loop):
    damage_stored(loop.root, state(loop).files[AGENT].current.blake3, "flip")
    write(loop.root, {AGENT: "edited"})

    with pytest.raises(cas.Damaged):
        loop.restore(AGENT)

    assert (loop.root / AGENT).read_text() == "edited"


def test_a_folder_comes_back_without_files_that_were_deleted_on_purpose_before(loop):
    write(loop.root, {".ralph/specs/old.md": "withdrawn"})
    loop.snapshot()
    (loop.root / ".ralph/specs/old.md").unlink()
    loop.snapshot()
    write(loop.root, {AGENT: "later work"})
    loop.snapshot()
    moment = now()
    shutil.rmtree(loop.root / ".ralph")
    loop.snapshot()

    loop.restore(".ralph", at=moment)

    assert (loop.root / SPEC).exists()
    assert not (loop.root / ".ralph/specs/old.md").exists()


def test_a_deleted_archive_comes_back_without_becoming_current(project):
    write(project.root, {"assets/s.v1.png": "A", "assets/s.png": "B", "assets/old.v1.png": "O"})
    project.adopt()
    (project.root / "assets/s.v1.png").unlink()

    [restored] = project.restore(project.root / "assets/s.v1.png")
    project.restore(project.root)

    assert (restored.path, restored.changed) == ("assets/s.v1.png", True)
    held = {name: data for name, (data, _, _) in working_files(project.root).items()}
    assert held == {"assets/s.v1.png": b"A", "assets/s.png": b"B", "assets/old.v1.png": b"O"}


def test_a_folder_leaves_alone_what_is_now_a_log_or_ignored(project):
    write(project.root, {"out/events.jsonl": "{}\n", "out/big.bin": "1"})
    project.track("/out/")
    write(project.root, {"out/events.jsonl": "{}\n{}\n"})
    project.track("/out/events.jsonl", log=True)
    project.track("/out/big.bin", ignore=True)
    write(project.root, {"out/big.bin": "2"})
    before = working_files(project.root)

    project.restore(project.root)
    project.restore(project.root / "out/events.jsonl")

    assert working_files(project.root) == before
