"""Living with Ralphy, which renames, overwrites and rewrites the manifest as it likes."""

import json
import os
import shutil
import tempfile
import traceback
from pathlib import Path

import pytest

import cas
from cas.capture import snapshot
from cas.capture import snapshot as recording
from tests.by_hand import manifest
from tests.internals import state_of

from .tools import archive, generate, takes, working_files

NOBODY = 65534


@pytest.fixture
def ralphy(project):
    generate(project.root, "bg", b"A")
    project.adopt()
    return project


def record(project):
    """Take a snapshot that must touch nothing and leave nothing to find."""
    before = working_files(project.root)
    project.snapshot()
    assert working_files(project.root) == before
    assert project.verify().problems == []
    assert project.snapshot().changes == []


@pytest.mark.parametrize("contents", [[b"B"], [b"B", b"C", b"D"], [b"A"], [b"B", b"A", b"B"]])
def test_regenerations_between_snapshots_become_versions_in_order(ralphy, contents):
    for content in contents:
        path = generate(ralphy.root, "bg", content)
    verdict = ralphy.verify()
    assert verdict.ok
    assert "changed" in [note.kind for note in verdict.notes] or contents == [b"A"]

    record(ralphy)

    assert takes(ralphy, "bg") == [b"A", *contents]
    entry = manifest(ralphy)["slots"]["bg"]
    assert (entry["path"], entry["model"]) == (str(path), "example/image")


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("writer", ["snapshot", "repair", "put", "restore"])
def test_regeneration_after_a_promote_is_recorded_by_any_writer(ralphy, writer, count):
    generate(ralphy.root, "bg", b"B")
    ralphy.promote("bg", 1)
    fresh = [b"take %d" % number for number in range(count)]
    for content in fresh:
        path = generate(ralphy.root, "bg", content)
    assert ralphy.verify().ok
    on_disk = {name: data for name, (data, _, _) in working_files(ralphy.root).items()}

    if writer == "put":
        ralphy.put(b"ours", "bg", ext=".png")
        fresh.append(b"ours")
        del on_disk["assets/images/bg.png"]
    elif writer == "restore":
        ralphy.restore(ralphy.root / "assets")
    else:
        getattr(ralphy, writer)()

    assert takes(ralphy, "bg") == [b"A", b"B", b"B", b"A", *fresh]
    assert path.read_bytes() == fresh[-1]
    assert {name: (ralphy.root / name).read_bytes() for name in on_disk} == on_disk
    assert ralphy.verify().problems == []


def test_a_snapshot_between_the_rename_and_the_new_file_leaves_the_name_free(ralphy):
    path = ralphy.root / "assets/images/bg.png"
    archive(path)

    ralphy.snapshot()

    assert not path.exists()
    generate(ralphy.root, "bg", b"B")
    record(ralphy)
    assert takes(ralphy, "bg") == [b"A", b"B"]
    assert path.with_name("bg.v1.png").read_bytes() == b"A"


def test_a_slot_that_we_put_gets_a_path_key(ralphy):
    ralphy.put(b"X", "extra", ext=".png")

    assert Path(manifest(ralphy)["slots"]["extra"]["path"]).read_bytes() == b"X"


def test_cleaning_the_assets_and_the_manifest_loses_nothing(ralphy):
    shutil.rmtree(ralphy.root / "assets")
    (ralphy.root / "asset-manifest.json").unlink()
    assert ralphy.snapshot().missing == ["assets/images/bg.png"]

    generate(ralphy.root, "bg", b"B")
    ralphy.snapshot()

    assert takes(ralphy, "bg") == [b"A", b"B"]
    assert ralphy.verify().problems == []


def overwrite_again_and_again(root):
    project = cas.Project(root)
    path = generate(root, "bg", b"A")
    project.adopt()
    generate(root, "bg", b"B", overwrite=True)
    project.snapshot()
    project.promote("bg", 1)
    generate(root, "bg", b"C", overwrite=True)  # Through the link that bg.v1.png shares.
    project.snapshot()
    assert path.with_name("bg.v1.png").read_bytes() == b"A"
    assert project.verify().problems == []
    shutil.rmtree(root / "assets")
    shutil.rmtree(root / ".ralph-cas/objects")
    assert project.repair().ok
    generate(root, "bg", b"D", overwrite=True)
    project.snapshot()
    assert takes(project, "bg") == [b"A", b"B", b"B", b"C", b"D"]
    assert project.verify().problems == []


def test_writes_in_place_succeed_without_root_and_lose_nothing(project):
    overwrite_again_and_again(project.root)  # Also loads every module while they can be read.
    if os.geteuid():
        return
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        if not (pid := os.fork()):
            try:
                os.chdir(folder)
                os.setgid(NOBODY)
                os.setuid(NOBODY)
                overwrite_again_and_again(Path(folder).resolve())
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0


def interfere_before(monkeypatch, name, action):
    """Have Ralphy act once, just before a step of the next snapshot."""
    module = snapshot if hasattr(snapshot, name) else recording
    real = getattr(module, name)

    def step(*arguments, **options):
        monkeypatch.setattr(module, name, real)
        action()
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, step)


def test_takes_that_come_after_the_scan_keep_their_order(ralphy, monkeypatch):
    def regenerate_twice():
        generate(ralphy.root, "bg", b"C")
        generate(ralphy.root, "bg", b"D")

    generate(ralphy.root, "bg", b"B")
    interfere_before(monkeypatch, "_unread", regenerate_twice)

    assert "assets/images/bg.png" in ralphy.snapshot().busy
    record(ralphy)
    assert takes(ralphy, "bg") == [b"A", b"B", b"C", b"D"]


@pytest.mark.parametrize("step", ["record_slots", "record_absences"])
def test_a_rename_during_the_commit_neither_fails_it_nor_is_undone(ralphy, monkeypatch, step):
    path = generate(ralphy.root, "bg", b"B")
    interfere_before(monkeypatch, step, lambda: archive(path))

    ralphy.snapshot()

    assert not path.exists()
    generate(ralphy.root, "bg", b"C")
    record(ralphy)
    assert takes(ralphy, "bg") == [b"A", b"B", b"C"]


def test_keys_that_a_snapshot_finds_in_the_manifest_reach_the_journal(ralphy):
    edited = manifest(ralphy) | {"mood": "warm"}
    (ralphy.root / "asset-manifest.json").write_text(json.dumps(edited))
    ralphy.snapshot()

    assert state_of(ralphy.root).summary.foreign_top == {"mood": "warm"}
