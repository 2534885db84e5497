"""Long text in another tool's manifest, such as a picture in a `data:` URL, is kept once."""

import base64
import json
import random

import pytest

import cas
from tests.by_hand import manifest
from tests.capture.tools import archive


def generate(project, number, slot):
    """Do what Ralphy does for one picture, and return its URL."""
    picture = random.Random(number).randbytes(100_000)
    url = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    path, listing = project.root / f"assets/images/{slot}.png", project.root / "asset-manifest.json"
    for folder in (path.parent, project.root / "logs"):
        folder.mkdir(parents=True, exist_ok=True)
    if path.exists():
        archive(path)
    path.write_bytes(picture)
    document = manifest(project) if listing.exists() else {"slots": {}}
    document["slots"][slot] = {"kind": "image", "path": str(path), "url": url}
    listing.write_text(json.dumps(document, indent=2))
    call = {"provider": "p", "endpoint": "e", "kind": "image", "input": {}, "status": "ok"}
    with (project.root / "logs/generations.jsonl").open("a") as log:
        print(json.dumps(call | {"output": {"url": url, "local": str(path)}}), file=log)
    project.adopt() if number == 0 else project.snapshot()
    return url


@pytest.mark.parametrize("slots", [1, 20])
def test_the_store_grows_in_step_with_the_working_files(project, no_syncs, slots):
    urls, totals = [], []
    for number in range(20):
        urls.append(generate(project, number, f"s{number % slots}"))
        totals.append(project.du().total_bytes)
    print(totals[9], totals[19], project.du().classes)

    journal = (project.root / ".ralph-cas/journal.jsonl").read_text()
    listing = (project.root / "asset-manifest.json").read_text()
    assert {journal.count(url) for url in urls} == {1}
    assert [listing.count(url) for url in urls] == [0] * (20 - slots) + [1] * slots
    assert [entry["url"] for entry in manifest(project)["slots"].values()] == urls[-slots:]
    working = 20 * 100_000 + 20 * len(urls[0]) + len(listing)
    assert totals[19] < 5 * working and totals[19] < 2.4 * totals[9]
    assert project.verify().ok and project.snapshot().changes == []


def test_an_earlier_takes_url_comes_back_with_it_in_a_clone(project, tmp_path):
    first, _ = (generate(project, number, "bg") for number in range(2))
    document = manifest(project)
    document["brief"] = document["slots"]["bg"]["versions"][0]["prompt"] = "long " * 2000
    (project.root / "asset-manifest.json").write_text(json.dumps(document))
    project.snapshot()
    project.push(tmp_path / "remote")
    (clone := cas.Project(tmp_path / "clone")).clone(tmp_path / "remote")

    clone.promote("bg", 1)

    entry = manifest(clone)["slots"]["bg"]
    assert entry["url"] == first
    assert manifest(clone)["brief"] == entry["versions"][0]["prompt"] == "long " * 2000
