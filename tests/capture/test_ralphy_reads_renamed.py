"""Ralphy's `project verify` wants an absolute `path` to a file for every slot in the manifest."""

import json
import os

import cas


def slots_that_ralphy_accepts(project):
    slots = json.loads((project.root / "asset-manifest.json").read_bytes())["slots"]
    for entry in slots.values():
        assert os.path.isabs(entry["path"]) and os.path.isfile(entry["path"])
        assert entry["path"].startswith(f"{project.root}/")
    return set(slots)


def test_after_each_change_of_mind(sample):
    project = cas.Project(sample("ralphy-current"), warn=lambda text: None)
    project.adopt()
    logs = {path: path.read_bytes() for path in project.root.glob("logs/*.jsonl")}
    project.mv("scene-01-bg", "opening")
    names = slots_that_ralphy_accepts(project)
    assert "opening" in names and "scene-01-bg" not in names
    project.mv("assets/images", "assets/stills")
    assert len(slots_that_ralphy_accepts(project)) == len(names)
    project.rm("opening")
    assert slots_that_ralphy_accepts(project) == names - {"opening"}
    project.restore("opening")
    assert slots_that_ralphy_accepts(project) == names
    project.undo(to=1)
    assert "scene-01-bg" in slots_that_ralphy_accepts(project)
    assert logs == {path: path.read_bytes() for path in logs}
    assert project.verify().ok
