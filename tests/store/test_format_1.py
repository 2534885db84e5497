"""A store written by version 0.1.0 must open in every later version. Never remake its archives."""

import subprocess
from pathlib import Path

import pytest

import cas
from tests.by_hand import digest, manifest
from tests.internals import EVENT_NAMES, events_in

from .looking import PROMPTS, assert_repairs, assets, entries, tree
from .small_project import RESCUED, VERSIONS

SINCE_FORMAT_2 = {"move", "credit", "redact", "git-ignored", "thin", "remove", "upgrade"}
HEAD = "ab34c792289e0a306cd912287eea92a226836fe05b6d8387d9dafa02861b7a07"


@pytest.fixture
def old(project):
    archive = Path(__file__).with_name("format-1.tar.gz")
    subprocess.run(["tar", "-xzf", archive, "-C", project.root], check=True)
    return project


def test_it_opens_whole_and_verifies(old):
    verdict = old.verify(strict=True)
    assert (verdict.ok, verdict.head) == (True, HEAD), verdict
    assert old.verify(manifest_only=True, strict=True).ok
    assert {ref: old.get(ref) for ref in VERSIONS} == VERSIONS
    assert old.get(digest(RESCUED)) == RESCUED
    with pytest.raises(cas.NotFound, match="purged"):
        old.get("voice/clip@v1")


@pytest.fixture
def cloned(tmp_path):
    archive = Path(__file__).with_name("format-1-remote.tar.gz")
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path], check=True)
    (clone := cas.Project(tmp_path / "clone")).clone(tmp_path / "remote")
    return clone


def test_its_remote_can_be_cloned(cloned):
    assert cloned.verify(strict=True).ok
    assert (cloned.get("scene@v1"), cloned.get("scene@v2")) == (b"packed", bytes(1 << 20))
    assert cloned.get("notes.md") == b"private"
    assert (cloned.root / "notes.md").stat().st_mode & 0o777 == 0o600
    assert [entry["text"] for entry in entries(cloned, PROMPTS)] == ["warmer"]


def test_they_hold_every_kind_of_event(old, cloned):
    kinds = {kind for each in (old, cloned) for kind, _ in events_in(each.root)}
    assert kinds == EVENT_NAMES - SINCE_FORMAT_2


def test_it_can_be_rebuilt_and_written_to(old):
    names, logs = assets(old), tree(old.root / "logs")
    subprocess.run(["rm", "-r", "assets", "logs", "asset-manifest.json"], cwd=old.root, check=True)
    assert_repairs(old)
    assert (assets(old), tree(old.root / "logs"), manifest(old)["brand"]) == (names, logs, "tea")

    assert old.put(b"next", "s", no_ref_consent="none to hand")[0].version == 5
    assert len(entries(old, PROMPTS)) == 4 and old.verify(strict=True, against=HEAD).ok
