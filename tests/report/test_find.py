"""Searching prompts, notes, meta, tags and names."""

import json

import pytest

import cas
from tests.by_hand import write

pytestmark = pytest.mark.usefixtures("no_syncs")
KEY = "sk-ant-api03-" + "Zq7" * 12


def call(prompt, **more):
    return {"provider": "fal", "endpoint": "e", "kind": "image", "input": {"prompt": prompt} | more}


def found(project, text):
    return [(each.ref or f"{each.log}:{each.line}", each.field) for each in project.find(text)]


@pytest.fixture
def film(project):
    project.put(b"one", "hall.png", log=call("A red\nkettle", negative_prompt="steam"))
    project.put(b"two", "hall.png", note="Café at dusk", meta={"seed": "7"}, log=call("A teapot"))
    project.put(b"three", "kettle.png")
    project.tag("hall@v1", "approved")
    project.log("generation", call("a teapot (1+1)") | {"status": "error", "slot": "hall"})
    project.log("user-prompt", {"text": "less steam, please"})
    write(project.root, {"plan.md": "A kettle.\n"})
    project.track("plan.md")
    return project


def test_each_kind_of_text_leads_to_its_version(film):
    assert found(film, "KETTLE") == [("kettle", "name"), ("hall@v1", "prompt")]
    assert found(film, "red kettle") == [("hall@v1", "prompt")]
    assert found(film, "cafe\u0301") == [("hall@v2", "note")]
    assert found(film, "seed=7") == [("hall@v2", "meta")]
    assert found(film, "approv") == [("hall@v1", "tag")]
    assert found(film, "plan") == [("plan.md", "name")]
    assert found(film, "steam") == [("hall@v1", "prompt"), ("logs/user-prompts.jsonl:1", "prompt")]
    assert found(film, "(1+1)") == [("logs/generations.jsonl:3", "prompt")]
    assert found(film, ".*") == []
    assert film.get(film.find("red kettle")[0].ref) == b"one"
    with pytest.raises(cas.Rejected, match="some text"):
        film.find(" ")


def test_a_removed_slot_is_found_and_a_purged_version_is_not(film):
    film.promote("hall@v1")
    film.purge("hall@v2", yes=True)
    film.rm("hall")
    assert found(film, "dusk") == []
    assert found(film, "A teapot")[0] == ("logs/generations.jsonl:2", "prompt")
    assert found(film, "red") == [("hall@v1", "prompt")]


def test_the_command_prints_references_with_short_harmless_text(film, cli):
    prompt = f"{'far ' * 50}{KEY} \x1b[31m lantern {'away ' * 50}"
    with open(film.root / "logs/generations.jsonl", "a") as log:
        print(json.dumps(call(prompt)), file=log)
    _, row = cli("find", "lantern").stdout.splitlines()
    assert row.startswith("logs/generations.jsonl:4  prompt  …") and len(row) < 140
    assert "[redacted]" in row and "Zq7" not in row and "\x1b" not in row
    assert json.loads(cli("find", "at", "dusk", "--json").stdout) == [
        {"ref": "hall@v2", "field": "note", "text": "Café at dusk", "log": None, "line": None}
    ]
    assert "Zq7" not in film.find(KEY)[0].text
