import json
import os
import shutil

import pytest

import cas
from cas.capture import free_space as room
from tests.by_hand import git, manifest, write

from .tools import LOOP, generate, journal, state, takes, working_files

SAMPLES = [
    "ralphy-metal",
    "ralphy-spring",
    "ralphy-current",
    "ralphy-documented",
    "ml-ralph",
    "ralph-loop",
]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_adopted_untouched_and_comes_back_from_the_store_alone(sample, name):
    root = sample(name)
    project, before = cas.Project(root), working_files(root)

    kept = {each.path for each in project.adopt().files}

    assert working_files(root) == before
    assert kept
    assert project.verify().problems == []
    if name.startswith("ralphy"):
        assert kept == before.keys()
    recorded = journal(project)
    assert project.adopt().snapshot.changes == []
    assert journal(project) == recorded

    for path in root.iterdir():
        if path.name != ".ralph-cas":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert project.repair().ok
    project.restore(root)

    after = {path: (data, mode) for path, (data, _, mode) in working_files(root).items()}
    assert after == {path: (before[path][0], before[path][2]) for path in kept}
    assert project.verify().problems == []


@pytest.mark.parametrize("name", SAMPLES)
def test_a_git_clone_of_a_sample_gets_a_store_with_the_same_versions(sample, tmp_path, name):
    first = cas.Project(sample(name))
    first.adopt()
    git(first.root, "init")
    git(first.root, "add", "-A")
    git(first.root, "commit", "-m", "all")
    git(tmp_path, "clone", first.root, "clone")
    clone = cas.Project(tmp_path / "clone", warn=lambda _: None)
    before = working_files(clone.root)

    clone.adopt()

    def versions(project):
        known = state(project)
        series = {**known.slots, **known.files}
        return {key: [(t.version, t.blake3) for t in s.versions] for key, s in series.items()}

    assert versions(clone) == versions(first)
    assert state(clone).summary.logs.keys() == state(first).summary.logs.keys()
    assert working_files(clone.root) == before
    assert clone.verify().problems == []


def test_ralphys_entries_keep_their_keys_and_get_a_path_that_exists(sample):
    project = cas.Project(sample("ralphy-current"))
    before = manifest(project)

    project.adopt()

    after = manifest(project)
    assert before.keys() <= after.keys()
    for name, entry in before["slots"].items():
        path = after["slots"][name]["path"]
        assert os.path.isabs(path)
        assert os.path.isfile(path)
        assert (entry | {"path": path}).items() <= after["slots"][name].items()
    assert len(takes(project, "scene-01-bg")) == 2
    assert len(takes(project, "scene-01-bg-v2")) == 1


def test_path_keys_follow_a_project_that_moved(project, tmp_path):
    generate(project.root, "bg", b"A")
    project.adopt()
    moved = cas.Project(project.root.rename(tmp_path / "moved"))

    moved.snapshot()

    assert manifest(moved)["slots"]["bg"]["path"] == str(moved.root / "assets/images/bg.png")


def test_a_dry_run_writes_nothing_and_says_why_files_are_left_out(project, cli):
    write(project.root, {**LOOP, ".ralph/specs/.env": "KEY=1", ".ralph/status.json": "{}"})

    shown = cli("adopt", "--dry-run").stdout

    assert not (project.root / ".ralph-cas").exists()
    assert "tracked, user" in shown
    assert "private, and kept only in your data folder: .ralph/specs/.env" in shown
    assert ".ralph/status.json" in shown and "not protected" not in shown


def test_existing_numbers_are_kept_with_their_gaps(project):
    write(project.root, {"assets/s.v2.png": "B", "assets/s.v10.png": "J", "assets/s.png": "K"})

    project.adopt()

    assert [project.get(f"s@v{number}") for number in (2, 10, 11)] == [b"B", b"J", b"K"]


def test_secrets_and_outside_files_are_left_out_even_if_a_log_or_manifest_names_them(
    project, source
):
    outside = source("elsewhere.png", b"SECRET outside")
    names = [".env", "assets/.env.local", "refs/id.pem", "node_modules/x/a.png", ".mcp.json"]
    write(project.root, {name: f"SECRET {name}" for name in names})
    (project.root / "assets/link.png").symlink_to(outside)
    (project.root / "linked").symlink_to(outside.parent)
    named = [*names, str(outside), "assets/link.png", "linked/elsewhere.png"]
    slots = {f"s{n}": {"kind": "image", "path": path} for n, path in enumerate(named)}
    rows = "".join(json.dumps({"type": "eval", "candidate": path}) + "\n" for path in named)
    write(
        project.root,
        {"asset-manifest.json": json.dumps({"slots": slots}), ".ml-ralph/log.jsonl": rows},
    )

    project.adopt()

    stored = [path for path in (project.root / ".ralph-cas").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"SECRET" in path.read_bytes()]
    assert project.verify().problems == []


def test_copies_of_private_files_are_private(project):
    private = {"assets/a.png": "PRIVATE 1", "refs/b.png": "PRIVATE 2", "refs/in/c.png": "PRIVATE 3"}
    write(project.root, {**private, "logs/user-prompts.jsonl": '{"text":"PRIVATE 4"}\n'})
    for name in ("assets/a.png", "refs/b.png", "logs/user-prompts.jsonl"):
        (project.root / name).chmod(0o600)
    (project.root / "refs/in").chmod(0o700)

    project.adopt()

    stored = [path for path in (project.root / ".ralph-cas").rglob("*") if path.is_file()]
    holding = [path for path in stored if b"PRIVATE" in path.read_bytes()]
    assert len(holding) >= 4
    assert [path for path in holding if path.stat().st_mode & 0o077] == []


def test_one_stem_with_two_extensions_makes_two_slots(project):
    write(project.root, {"assets/bed.mp3": "M2", "assets/bed.v1.mp3": "M1", "assets/bed.wav": "W"})

    project.adopt()

    assert takes(project, "bed.mp3") == [b"M1", b"M2"]
    assert takes(project, "bed.wav") == [b"W"]


def test_a_second_extension_that_comes_later_leaves_the_first_alone(project):
    write(project.root, {"assets/bed.mp3": "M"})
    project.adopt()
    write(project.root, {"assets/bed.wav": "W"})
    before = working_files(project.root)

    project.snapshot()

    assert working_files(project.root) == before
    assert [project.get("assets/bed.mp3"), project.get("assets/bed.wav")] == [b"M", b"W"]
    assert project.snapshot().changes == []


@pytest.mark.parametrize(
    "names",
    [
        ("Cover.png", "cover.png"),
        ("caf\u00e9.png", "cafe\u0301.png"),
        ("a" * 251 + ".png", "b.png"),
    ],
    ids=["case", "unicode", "too long for .vN"],
)
def test_awkward_names_are_kept_apart_and_come_back(project, names):
    contents = {f"assets/{name}": str(number) for number, name in enumerate(names)}
    write(project.root, contents)
    if len(os.listdir(project.root / "assets")) < 2:
        pytest.skip("this file system takes the two names for one")

    project.adopt()
    assert project.snapshot().changes == []
    shutil.rmtree(project.root / "assets")
    project.restore(project.root)

    assert {name: (project.root / name).read_text() for name in contents} == contents


def test_equal_files_do_not_come_to_share_an_inode(project):
    write(project.root, {"assets/a.png": "", "assets/b.png": ""})
    project.adopt()
    shutil.rmtree(project.root / "assets")
    project.repair()

    (project.root / "assets/a.png").write_text("filled")

    assert (project.root / "assets/b.png").read_text() == ""


def test_a_disk_without_room_is_refused_before_anything_is_written(project, monkeypatch):
    write(project.root, {"assets/a.png": "12345"})
    monkeypatch.setattr(room, "free_bytes", lambda root: 4)

    with pytest.raises(cas.Failed, match="needs 5 B"):
        project.adopt()

    assert os.listdir(project.root) == ["assets"]


def test_an_empty_folder_is_adopted_for_the_files_to_come(project):
    assert project.adopt().files == []
    write(project.root, {"notes.txt": "mine"})

    assert [change.name for change in project.snapshot().changes] == ["notes.txt"]


@pytest.mark.parametrize("text", ["", '{"slots": [1]}', '{"slots": {"a": null}}'])
def test_a_manifest_that_makes_no_sense_is_kept_and_does_not_stop_adoption(project, text):
    write(project.root, {"assets/a.png": "A", "asset-manifest.json": text})

    project.adopt()

    assert project.get("a") == b"A"
    assert text.encode() in [project.get(each.blake3) for each in project.rescued()]
    assert project.verify().problems == []
