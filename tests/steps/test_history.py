"""`history` finds the steps of a path or a time without decoding all the others."""

import pytest

from cas.model.clock import timestamp
from cas.reconcile import transaction
from cas.store import step_journal
from tests.by_hand import write


def edit(project, path, text):
    write(project.root, {path: text})
    project.snapshot()
    return project.history(tail=1)[0]


@pytest.fixture
def decoded(monkeypatch):
    lines, decode = [], step_journal._decoded
    monkeypatch.setattr(step_journal, "_decoded", lambda line: lines.append(line) or decode(line))
    return lines


@pytest.mark.parametrize("read_bytes", [7, 500, 1 << 16])
def test_a_path_finds_its_steps_among_many(kept, decoded, monkeypatch, read_bytes):
    monkeypatch.setattr(step_journal, "_READ_BYTES", read_bytes)
    path, wanted = 'data/b/"é".csv', []
    for number in range(12):
        step = edit(kept, "notes.txt" if number % 6 else path, str(number))
        wanted += [] if number % 6 else [step]
    decoded.clear()
    assert kept.history(kept.root / path) == wanted
    assert len(decoded) == 3  # The last step too, which says where the history ends.
    assert kept.history(kept.root / "data") == wanted
    assert len(kept.history()) == 13


def test_a_slots_path_finds_the_steps_under_its_former_name(kept, decoded):
    for name in ("draft.png", "other.png", "draft.png", "other.png"):
        kept.put(b"take", name)
    kept.mv("draft", "final")
    kept.put(b"later", "final.png")
    decoded.clear()
    assert [each.step for each in kept.history(kept.root / "assets/final.png")] == [2, 4, 6, 7]
    assert len(decoded) == 5  # With the renaming, and the last step once more.
    assert [each.step for each in kept.history(kept.root / "assets")] == [2, 3, 4, 5, 6, 7]


def test_since_stops_at_the_first_step_before_that_time(kept, decoded):
    last = [edit(kept, "notes.txt", str(number)) for number in range(5)][-1]
    decoded.clear()
    assert kept.history(since=last.time) == [last]
    assert len(decoded) == 2


def test_since_looks_past_steps_from_a_clock_that_was_set_back(kept, monkeypatch):
    first = edit(kept, "notes.txt", "first")
    with monkeypatch.context() as patch:
        patch.setattr(transaction, "timestamp", lambda: timestamp(1000))
        assert edit(kept, "notes.txt", "wrong clock").time.startswith("1970")
        edit(kept, "notes.txt", "still wrong")
    last = edit(kept, "notes.txt", "last")
    assert kept.history(since=first.time) == [first, last]


def test_many_files_are_named_by_the_deepest_folder_that_holds_them(project, cli):
    write(project.root, {f"data/raw/{number}.csv": str(number) for number in range(3)})
    project.adopt()
    (project.root / "data/raw").rename(project.root / "data/old")
    project.snapshot()
    assert "- data/raw/ (3 files)  + data/old/ (3 files)" in cli("history").stdout


def test_the_history_of_either_path_has_a_slots_renaming(project):
    project.put(b"take", "sceen.png")
    project.mv("sceen", "scene")
    for path in ("assets/sceen.png", "assets/scene.png"):
        assert project.history(path)[-1].by == "mv"
