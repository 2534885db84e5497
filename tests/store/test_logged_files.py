"""The files that log entries name."""

import pytest

from tests.by_hand import digest

from .looking import (
    CALL,
    GENERATIONS,
    PROMPTS,
    assets,
    entries,
    notes,
    overwrite,
    problems,
    put_all,
)

ASSETS_LOG = "logs/user-assets.jsonl"


def test_put_writes_the_take_and_its_entries_in_one_commit(project):
    put_all(project, b"A")
    journal = project.root / ".ralph-cas/journal.jsonl"
    commits = journal.read_bytes().count(b"\n")

    project.put(b"BB", "s", log=CALL | {"output": {"url": "u"}}, no_ref_consent="no photo yet")

    assert journal.read_bytes().count(b"\n") == commits + 1
    (call,), (consent,) = entries(project, GENERATIONS), entries(project, PROMPTS)
    assert (call["slot"], call["version"], call["status"]) == ("s", 2, "ok")
    made = {"url": "u", "local": "assets/s.png", "bytes": 2, "blake3": digest(b"BB")}
    assert call["output"] == made
    del consent["timestamp"]
    assert consent == {"stage": "no-ref-consent", "text": "no photo yet", "note": "slot=s"}


@pytest.mark.parametrize("name", ["s.png", "key.pem"])
def test_put_writes_its_hash_even_where_the_name_does_not_change(project, source, name):
    for _ in range(2):
        project.put(source(name, b"A"), log=CALL)
    assert [row["output"]["blake3"] for row in entries(project, GENERATIONS)] == [digest(b"A")] * 2


def test_an_entry_has_the_file_that_it_names_stored(project):
    for content in (b"A", b"B"):
        overwrite(project.root / "assets/s.png", content)
        project.log("generation", CALL | {"status": "ok", "output": {"local": "assets/s.png"}})
    logged = [row["output"]["blake3"] for row in entries(project, GENERATIONS)]
    assert [project.get(each) for each in logged] == [b"A", b"B"]
    assert assets(project) == {"s.v1.png": b"A", "s.png": b"B"}


@pytest.mark.parametrize("local", ["assets/gone.png", "/elsewhere/x.png", ".env", None])
def test_a_callers_hash_never_looks_like_the_stores(project, local):
    overwrite(project.root / ".env", b"KEY=1")
    claim = {"blake3": digest(b"made up")}
    output = claim | ({"local": local} if local else {})
    project.log("generation", CALL | claim | {"status": "ok", "output": output})
    (row,) = entries(project, GENERATIONS)
    for holder in (row, row["output"]):
        assert "blake3" not in holder and holder["claimed_blake3"] == claim["blake3"]
    assert notes(project) == [("unstored", GENERATIONS)] * (
        local in ("assets/gone.png", "/elsewhere/x.png")
    )


def test_a_users_file_is_copied_in_under_a_free_name(project, source):
    for folder, content in (("a", b"A"), ("b", b"B"), ("c", b"A")):
        path = source(f"{folder}/face.png", content)
        project.log("user-asset", {"kind": "photo", "source": str(path)})
    rows = entries(project, ASSETS_LOG)
    assert [row["dest"] for row in rows] == ["refs/face.png", "refs/face-2.png", "refs/face.png"]
    assert [project.get(row["blake3"]) for row in rows] == [b"A", b"B", b"A"]
    assert (project.root / "refs/face-2.png").read_bytes() == b"B" and notes(project) == []


def test_a_copy_that_cannot_go_to_its_dest_says_where_it_went(project, source):
    (project.root / "refs/taken").mkdir(parents=True)
    given = {"kind": "photo", "source": str(source("face.png", b"A")), "dest": "refs/taken"}
    assert project.log("user-asset", given).fields["dest"] == "refs/face.png"


@pytest.mark.parametrize("refs", ["a file", "a link out"])
def test_the_entry_lands_where_its_file_cannot_be_copied(project, source, warned, refs):
    path = source("face.png", b"A")
    blocked = project.root / "refs"
    blocked.write_bytes(b"") if refs == "a file" else blocked.symlink_to(path.parent)
    project.log("user-asset", {"kind": "photo", "source": str(path)})
    (row,) = entries(project, ASSETS_LOG)
    assert not {"blake3", "dest"} & row.keys() and "not stored" in warned[0]
    assert problems(project) == []
