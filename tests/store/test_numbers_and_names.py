"""Another tool numbers .vN files from the disk, so a.v2.png need not be version 2."""

import itertools

import pytest

import cas
from tests.internals import state_of


def regenerate(project, content):
    """As Ralphy does: the current file moves to the next number on the disk."""
    current = project.root / "assets/a.png"
    names = (current.with_name(f"a.v{number}.png") for number in itertools.count(1))
    current.rename(next(name for name in names if not name.exists()))
    current.write_bytes(content)


@pytest.fixture
def unrecorded(project):
    """Version 2 is B, at a.v1.png. The file a.v2.png holds C, and a.png holds D."""
    (project.root / "assets").mkdir()
    (project.root / "assets/a.v1.png").write_bytes(b"A")
    (project.root / "assets/a.png").write_bytes(b"B")
    project.adopt()
    project.purge(rejected=True, yes=True)
    regenerate(project, b"C")
    regenerate(project, b"D")
    return project


@pytest.fixture
def shifted(unrecorded):
    unrecorded.snapshot()
    return unrecorded


BY_NUMBER = {
    "promote": lambda project: project.promote("a", 2),
    "promote a reference": lambda project: project.promote("a@v2"),
    "purge": lambda project: project.purge("a@v2", yes=True),
    "purge as a list": lambda project: project.purge("assets/a.png@2"),
    "tag": lambda project: project.tag("a@v2", "best"),
    "restore": lambda project: project.restore("a@v2"),
    "restore at": lambda project: project.restore("assets/a.png", at="v2"),
    "restore a folder at": lambda project: project.restore("assets", at=2),
    "put from": lambda project: project.put(b"E", "b.png", inputs=["a@v2"]),
}


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("command", BY_NUMBER)
def test_a_number_that_another_takes_file_bears_is_refused(unrecorded, command, recorded):
    if recorded:
        unrecorded.snapshot()
    head = unrecorded.verify().head

    with pytest.raises(cas.Rejected, match=r"assets/a\.v2\.png.* a@=v2"):
        BY_NUMBER[command](unrecorded)

    assert unrecorded.verify().head == head
    assert (unrecorded.root / "assets/a.png").read_bytes() == b"D"


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("words", "content"),
    [("assets/a.v2.png", b"C"), ("assets/a.v1.png", b"B"), ("a@=v2", b"B"), ("a@v3", b"C")],
)
def test_promote_reaches_either_take(unrecorded, cli, words, content, recorded):
    if recorded:
        unrecorded.snapshot()
    cli("promote", words)
    assert (unrecorded.root / "assets/a.png").read_bytes() == content
    assert unrecorded.verify().ok


@pytest.mark.parametrize(("ref", "gone"), [("assets/a.v2.png", "a@v3"), ("a@=v2", "a@v2")])
def test_purge_reaches_either_take(shifted, ref, gone):
    assert [item.ref for item in shifted.purge(ref, yes=True).items] == [gone]


def test_the_refusal_names_both_takes(shifted, cli):
    said = cli("promote", "a", "v2", code=1).stderr
    assert "assets/a.v2.png is a@v3" in said and "version 2 is at assets/a.v1.png" in said


def test_the_number_of_a_purged_version_points_to_the_file_that_bears_it(shifted):
    with pytest.raises(cas.Rejected, match=r"assets/a\.v1\.png is a@v2.*purged"):
        shifted.promote("a", "v1")


def test_promote_needs_a_version(project):
    project.put(b"A", "a.png")
    with pytest.raises(cas.Rejected, match="which version"):
        project.promote("a")


def test_a_name_is_found_whether_or_not_it_has_its_versions_number(project):
    for content in (b"one", b"two", b"three"):
        project.put(content, "s.png")
    slot = state_of(project.root).slots["s"]
    assert not slot.misnumbered
    assert [slot.named(path) for path, _ in slot.names()] == slot.versions
    assert slot.named("assets/s.v3.png") is slot.named("assets/s.v1.jpg") is None
    (project.root / "assets/s.v2.jpg").write_bytes(b"another tool's")
    (project.root / "assets/s.v03.png").write_bytes(b"and another")
    project.snapshot()
    slot = state_of(project.root).slots["s"]
    assert slot.misnumbered
    assert all(slot.named(path) is take for path, take in slot.names())
