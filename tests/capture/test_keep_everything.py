"""`adopt` keeps every file that cannot be rebuilt, in any ordinary folder."""

import os
import shutil

import pytest

import cas
from cas.capture.adopt import why_too_broad
from cas.capture.scan import left_out
from cas.reconcile.rules import EVERYTHING, Rules
from cas.store import history
from cas.store.handle import Store
from tests.by_hand import write
from tests.conftest import run_cli

from .tools import git

pytestmark = pytest.mark.usefixtures("no_syncs")
TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def state(project):
    return history.load(str(project.root)).state


def kept(project):
    return {path for path, each in state(project).files.items() if not each.deleted}


def not_kept(project):
    return {each.path: each for each in left_out(Store(str(project.root), pytest.fail))}


REPOSITORIES = {
    "python": (
        "pyproject.toml src/app.py notes.txt build/results.csv tools/pyvenv.cfg tools/mine.py",
        "env/pyvenv.cfg env/bin/python src/__pycache__/app.pyc .tox/py/log src/app.egg-info/PKG",
    ),
    "node": (
        "package.json index.js out/export.html docs/dist/hand-made.js assets/logo.png",
        "node_modules/left/index.js dist/bundle.js .next/cache/x",
    ),
    "rust": ("Cargo.toml src/main.rs data/target/labels.csv", "target/debug/app"),
    "ml": (
        "train.py data/train.csv runs/1/model.pt .ipynb_checkpoints/a.ipynb",
        "conda/conda-meta/history conda/bin/python features/CACHEDIR.TAG features/a.npy",
    ),
}


@pytest.mark.parametrize("kind", REPOSITORIES)
def test_a_repository_is_kept_but_for_what_can_be_rebuilt(project, kind):
    wanted, rebuilt = (names.split() for names in REPOSITORIES[kind])
    write(project.root, dict.fromkeys([*wanted, *rebuilt], TAG))
    write(project.root, {".gitignore": "data/\nruns/\nout/\nbuild/\ndist/\ntarget/\n"})
    git(project.root, "init", "-q")

    project.adopt()

    assert kept(project) == {".gitignore", *wanted}
    assert not state(project).slots
    assert Rules(state(project).summary.config.settings).classify(wanted[0]) is EVERYTHING
    reported = {path for path, each in not_kept(project).items() if each.can_be_rebuilt}
    assert all(name.startswith(tuple(f"{path}/" for path in reported)) for name in rebuilt)
    assert project.verify(strict=True).ok


def test_output_that_git_does_not_ignore_or_that_is_named_is_kept(project):
    write(project.root, dict.fromkeys(["package.json", "dist/a.js", ".next/a", ".next/b"], "x"))
    git(project.root, "init", "-q")
    project.adopt()
    project.track([".next/a"])
    assert kept(project) == {"package.json", "dist/a.js", ".next/a"}


def test_adopt_and_verify_say_what_is_left_out(project, cli):
    write(project.root, dict.fromkeys(["app.js", "node_modules/a/b.js", "big/rows.csv"], "x"))
    project.track(["big/"], ignore=True)
    said = cli("adopt").stdout.splitlines()
    assert len(said) <= 5
    assert "left out, as it can be rebuilt: node_modules" in said
    assert "left out, and not protected: big (ignored by a rule)" in said
    assert "left out, and not protected: big (ignored by a rule)" in cli("verify").stdout


def test_the_home_folder_and_its_like_are_refused(own_home):
    assert "home folder" in run_cli(own_home, "adopt", code=None).stderr
    assert "home folder" in run_cli(own_home, "run", "--", "true", code=None).stderr
    assert not (own_home / ".ralph-cas").exists()
    assert all(map(why_too_broad, ["/", "/usr", "/home/someone", str(own_home.parent)]))
    assert not any(map(why_too_broad, ["/app", "/home/someone/code", f"{own_home}/code"]))


def test_a_store_keeps_its_rules_until_adopt_and_says_what_they_leave_out(project, cli):
    write(project.root, {"notes.txt": "mine"})
    project.put(b"take", "scene.png")
    for command in (["run", "--", "true"], ["hooks", "install"]):
        assert "notes.txt" in cli(*command).stderr
    assert kept(project) == set()
    project.adopt()
    assert "notes.txt" in kept(project)


def test_a_tool_is_recognised_when_its_files_appear(project):
    for folder in ("assets", "logs", "render"):
        (project.root / folder).mkdir()
    project.adopt()
    names = ["BRIEF.md", "render/final.mp4", "render/a.raw.mp4", "assets/uploaded/a.png"]
    write(project.root, dict.fromkeys([*names, "assets/a.png", "logs/generations.jsonl"], "{}\n"))

    project.snapshot()

    now = state(project)
    assert (list(now.summary.logs), list(now.slots)) == (["logs/generations.jsonl"], ["a"])
    assert kept(project) == set(names) - {"render/a.raw.mp4"}
    assert Rules(now.summary.config.settings).classify("BRIEF.md").owner == "user"


def test_the_newer_layouts_of_the_tools_are_kept(project):
    names = [
        *(".ralphy/ralphy.db", ".ralphy/buckets/a/b.png", "data/train.csv"),
        *(".ml-ralph/conclusions.md", ".ml-ralph/reports/a.md", ".ml-ralph/budget/a.json"),
        *(".ralph/PROMPT.md", ".ralph/.call_count", ".ralph/logs/claude_output_1.log"),
    ]
    write(project.root, dict.fromkeys([*names, "data/holdout.csv"], "x"))
    project.adopt()
    assert kept(project) == set(names)
    project.log("conclusions_changed", {"reason": "refinement", "summary": "narrower"})
    with pytest.raises(cas.Rejected):
        project.log("conclusions_changed", {"reason": "refinement"})


def test_the_state_of_nested_repositories_is_neither_kept_nor_touched(project, tmp_path):
    root = project.root
    for folder in (root, root / "nested", tmp_path / "library"):
        write(folder, {"a.txt": "a"})
        git(folder, "init", "-q")
        git(folder, "add", "a.txt")
        git(folder, "commit", "-qm", "first")
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", "../library", "sub")
    git(root, "worktree", "add", "-q", "tree")
    git(root, "clone", "-q", "--bare", "nested", "mirror")
    inner = [root / name for name in ("nested", "sub", "tree")]

    project.adopt()
    for folder in inner:
        os.remove(folder / "a.txt")
    project.snapshot()
    project.restore(["."])

    assert kept(project) == {"a.txt", ".gitmodules", "nested/a.txt", "sub/a.txt", "tree/a.txt"}
    assert [git(folder, "status", "--porcelain") for folder in inner] == ["", "", ""]
    shutil.rmtree(root / "mirror")
    assert project.snapshot().changes == []
