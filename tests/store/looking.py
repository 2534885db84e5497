"""Looking at a project, and damaging it, as a user would."""

import json
import os
import subprocess

import cas
from tests.by_hand import overwrite as overwrite

PROMPTS = "logs/user-prompts.jsonl"
GENERATIONS = "logs/generations.jsonl"
JOURNALS = (".ralph-cas/journal.jsonl", ".ralph-cas/vault/journal.jsonl")
CALL = {"provider": "fal", "endpoint": "fal-ai/flux", "kind": "image", "input": {}}
_DISPOSABLE = (
    ".ralph-cas/cache/",
    ".ralph-cas/tmp/",
    ".ralph-cas/vault/lock",
    ".ralph-cas/vault/step-",
)


def tree(folder):
    """The content of every file that matters, by relative path."""
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    named = ((path.relative_to(folder).as_posix(), path) for path in paths)
    return {name: path.read_bytes() for name, path in named if not name.startswith(_DISPOSABLE)}


def assets(project):
    return tree(project.root / "assets")


def entries(project, log):
    return [json.loads(line) for line in (project.root / log).read_bytes().splitlines()]


def save_by_rename(path, content):
    (spare := path.with_name("saving")).write_bytes(content)
    os.rename(spare, path)


def append(path, content):
    with open(path, "ab") as file:
        file.write(content)


def put_all(project, *takes, slot="s"):
    for take in takes:
        project.put(take, slot, ext="png")


def problems(project, **options):
    return [(each.kind, each.path) for each in project.verify(**options).problems]


def notes(project):
    verdict = project.verify()
    assert verdict.ok, verdict.problems
    return [(each.kind, each.path) for each in verdict.notes]


def assert_repairs(project):
    done = project.repair()
    assert done.ok, done.remaining
    assert problems(project) == []
    before = tree(project.root)
    assert project.repair().mended == []
    assert tree(project.root) == before
    return done


def copy_of(root, target):
    subprocess.run(["cp", "-a", root, target], check=True)
    return cas.Project(target, warn=lambda message: None)


def without_history(files):
    own = ("asset-manifest.json", "/copy.json")
    return {p: c for p, c in files.items() if "journal" not in p and not p.endswith(own)}
