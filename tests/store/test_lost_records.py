"""What a store gives away, and what it keeps, once both journals have lost records."""

import pytest

from tests.by_hand import digest, flipped, overwrite, write

JOURNALS = (".ralph-cas/journal.jsonl", ".ralph-cas/vault/journal.jsonl")


def record(project, path, *contents):
    for content in contents:
        write(project.root, {path: content})
        project.track(project.root / path)


def spoil(project, contents, change):
    """Change the records that name these contents, in both journals."""
    named = [digest(content).encode() for content in contents]
    lines = (project.root / JOURNALS[0]).read_bytes().splitlines(keepends=True)
    lines = [change(line) if any(each in line for each in named) else line for line in lines]
    for path in JOURNALS:
        overwrite(project.root / path, b"".join(lines))


def delete_journals(project):
    for path in JOURNALS:
        (project.root / path).unlink()


@pytest.mark.parametrize("whole", [False, True])
def test_a_secret_whose_record_was_lost_is_not_pushed(project, tmp_path, whole):
    record(project, ".ralphrc", b"KEY=first", b"KEY=second", b"KEY=third")
    if whole:
        delete_journals(project)
    else:
        spoil(project, [b"KEY=second"], lambda line: flipped(line, 90))
    project.repair()

    project.push(remote := tmp_path / "remote")

    assert not [p for p in remote.rglob("*") if p.is_file() and b"KEY=" in p.read_bytes()]


def test_with_both_journals_gone_the_first_advice_is_to_pull(project, tmp_path):
    project.put(b"take", "s.png")
    project.remote_add("origin", tmp_path / "remote")
    project.push()
    delete_journals(project)

    assert project.verify().problems[0].fix.startswith("ralph-cas pull")
    project.pull()
    project.push()
    assert project.verify().ok


def test_earlier_states_can_be_found_after_both_journals_are_gone(no_shelter, project):
    record(project, "plan.md", b"first", b"second")
    delete_journals(project)

    project.repair()

    assert digest(b"first") in {each.blake3 for each in project.rescued()}
    assert project.get(digest(b"first")) == b"first"


def test_the_numbers_of_records_that_were_cut_out_are_not_used_again(project):
    record(project, "a.md", b"a1", b"a2", b"a3", b"a4")
    record(project, "b.md", b"b1", b"b2")
    spoil(project, [b"a2", b"a3", b"a4"], lambda line: b"")
    project.repair()

    record(project, "a.md", b"newer")

    assert min(each.version for each in project.show("a.md").versions[1:]) > 4


def test_a_slot_behind_a_symlink_keeps_its_numbers_through_a_salvage(project, tmp_path):
    project.put(b"one", "s.png")
    project.remote_add("origin", tmp_path / "remote")
    project.push()
    for content in (b"two", b"three"):
        project.put(content, "s.png")
    (assets := project.root / "assets").rename(other := tmp_path / "other-disk")
    assets.symlink_to(other)
    spoil(project, [b"two", b"three"], lambda line: flipped(line, 90))
    project.pull()
    assets.unlink()
    other.rename(assets)

    (assets / "s.v2.png").unlink(missing_ok=True)
    project.put(b"four", "s.png")

    now = {take.version: take.blake3 for take in project.show("s").versions}
    for number, content in {2: b"two", 3: b"three"}.items():
        assert now.get(number, digest(content)) == digest(content)


@pytest.mark.parametrize("lost", [b"one", b"two", b"three"])
def test_a_renamed_slot_keeps_its_takes_whichever_record_is_lost(no_shelter, project, lost):
    project.put(b"one", "s.png")
    project.put(b"two", "s.png")
    project.mv("s", "t")
    project.put(b"three", "t.png")
    spoil(project, [lost], lambda line: flipped(line, 90))

    assert project.repair().ok

    assert [project.get(f"t@v{number}") for number in (1, 2, 3)] == [b"one", b"two", b"three"]
    assert sorted(path.name for path in project.root.glob("assets/*")) == [
        "t.png",
        "t.v1.png",
        "t.v2.png",
    ]


@pytest.mark.parametrize("takes", [[b"one"], [b"one", b"two"]])
def test_a_lost_take_is_not_taken_from_a_later_slot_of_its_name(no_shelter, project, takes):
    for content in takes:
        project.put(content, "s.png")
    project.mv("s", "t")
    project.put(b"a new slot", "s.png")
    spoil(project, [b"one"], lambda line: flipped(line, 90))

    assert project.repair().ok

    assert [each.blake3 for each in project.show("t").versions] == list(map(digest, takes))
    assert [each.blake3 for each in project.show("s").versions] == [digest(b"a new slot")]
