"""One path that cannot be read or recorded is named, and the rest is done."""

import os
import shutil
import tempfile
import threading
from pathlib import Path

import pytest

import cas
from cas.capture import snapshot
from cas.capture.sessions import Session
from cas.steps.agent import record
from cas.tools.claude_code import Event
from cas.workspace import each_project
from tests.by_hand import write
from tests.faults.processes import NOBODY, Child

from .tools import set_floor, state, takes

FILES = {
    **{"assets/in/a.png": "A", "assets/in/a.v1.png": "0", "notes/in/b.md": "B", "ok.md": "1"},
    **{"logs/in/c.jsonl": "{}\n", ".ml-ralph/log.jsonl": '{"candidate":"notes/in/b.md"}\n'},
}


@pytest.fixture
def as_user(tmp_path):
    """Runs `work(folder, lock)` as a user who is not root. `lock` is chmod."""

    def run(work):
        # That user may not be able to read our modules, so a rehearsal imports them first.
        work(tmp_path, lambda path, mode: None)
        with tempfile.TemporaryDirectory() as folder:
            if os.geteuid() == 0:
                os.chown(folder, NOBODY, NOBODY)
            return Child(lambda: work(Path(folder).resolve(), os.chmod), as_user=True).result()

    return run


def started(root, warn=print):
    write(root, FILES)
    project = cas.Project(root, warn=warn)
    project.track("*.md")
    project.track("*.jsonl", log=True)
    set_floor(project, 0)
    project.adopt()
    return project


@pytest.mark.parametrize(
    ("path", "mode"),
    [
        *((f"{top}/in", mode) for top in ("assets", "notes", "logs") for mode in (0, 0o400, 0o100)),
        *((path, 0) for path in FILES if path != "ok.md"),
    ],
)
def test_an_unreadable_path_is_named_and_is_no_deletion(as_user, path, mode):
    def work(folder, lock):
        project = started(folder)
        write(folder, {"ok.md": "2", "assets/new.png": "N"})
        before = (folder / path).stat().st_mode
        lock(folder / path, mode)
        taken = project.snapshot()
        again = project.adopt().snapshot
        lock(folder / path, before)
        later = project.snapshot()
        changes = [each.name for each in (*taken.changes, *later.changes) if each.type != "mode"]
        others = [*taken.missing, *taken.busy, *taken.damaged_logs]
        return taken.skipped, again.skipped, sorted(changes), others, project.verify().ok

    skipped, at_adoption, changes, others, ok = as_user(work)

    assert skipped and at_adoption == skipped
    assert all(name.startswith(path) and "cannot be read" in why for name, why in skipped)
    assert (changes, others, ok) == (["new", "ok.md"], [], True)


def test_the_hook_and_watch_name_it_and_store_the_rest(as_user):
    def work(folder, lock):
        warned = []
        project = started(folder, warned.append)
        lock(folder / "notes/in", 0)
        write(folder, {"ok.md": "2"})
        problems, _ = record(str(folder), Event(None), Session(str(folder), ""))
        write(folder, {"ok.md": "3"})
        (stop := threading.Event()).set()
        project.watch(stop, lambda taken: None)
        lines = [line for line in warned if "notes/in" in line]
        return problems, lines, len(takes(project, "ok.md"))

    said = ["notes/in was skipped: cannot be read: Permission denied"]
    assert as_user(work) == [said, said, 3]


def test_all_names_a_folder_that_it_cannot_list(as_user):
    def work(folder, lock):
        started(folder / "closed/a")
        started(folder / "open")
        lock(folder / "closed", 0)
        return [(each.project, each.error) for each in each_project(folder, cas.Project.snapshot)]

    assert as_user(work) == [["closed", "cannot be listed: Permission denied"], ["open", None]]


def replace_by_file(path):
    shutil.rmtree(path)
    path.write_text("now a file")


@pytest.mark.parametrize("moment", ["_unread", "_copy_in", "record_absences", "record_files"])
def test_a_folder_that_becomes_a_file_meanwhile_stops_nothing(project, monkeypatch, moment):
    write(project.root, {"notes/a.md": "1", "ok.md": "1"})
    project.track("*")
    write(project.root, {"notes/a.md": "2", "notes/new.md": "N", "ok.md": "2"})
    step = getattr(snapshot, moment)

    def interfering(*arguments):
        if (project.root / "notes").is_dir():
            replace_by_file(project.root / "notes")
        return step(*arguments)

    monkeypatch.setattr(snapshot, moment, interfering)
    project.snapshot()
    assert takes(project, "ok.md") == [b"1", b"2"]

    project.snapshot()
    assert {path for path, kept in state(project).files.items() if not kept.deleted} == {
        *("notes", "ok.md")
    }


@pytest.mark.parametrize("folder", ["assets/in", "logs/in", "assets"])
def test_a_file_where_a_kept_folder_was_is_named_and_skipped(project, folder):
    started(project.root).track("*")
    replace_by_file(project.root / folder)
    write(project.root, {"ok.md": "2"})

    taken = project.snapshot()

    assert [each.name for each in taken.changes] == ["ok.md"]
    assert [(path, "a file and a folder" in why) for path, why in taken.skipped] == [(folder, True)]
    (project.root / folder).unlink()
    assert project.repair().ok


def test_a_folder_where_a_slot_was_is_named_and_skipped(project):
    project.put(b"A", "a.png")
    (project.root / "assets/a.png").unlink()
    write(project.root, {"assets/a.png/b.png": "B", "assets/c.png": "C"})

    taken = project.snapshot()

    assert [each.name for each in taken.changes] == ["c"]
    assert [path for path, _ in taken.skipped] == ["assets/a.png/b.png"]


def test_deletions_are_recorded_before_the_files_that_take_their_place(project):
    write(project.root, {"notes/a.md": "1"})
    project.track("*")
    replace_by_file(project.root / "notes")

    changes = [(each.type, each.name) for each in project.snapshot().changes]

    assert changes == [("deleted", "notes/a.md"), ("tracked", "notes")]
