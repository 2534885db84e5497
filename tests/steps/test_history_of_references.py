"""`history` takes a slot or a file by any reference that the other commands take."""

import pytest
from blake3 import blake3

import cas

pytestmark = pytest.mark.usefixtures("no_syncs")


def short_hash(data):
    return blake3(data).hexdigest()[:8]


def test_each_reference_gives_the_steps_of_its_slot(project):
    for take in (b"one", b"two"):
        project.put(take, "scenes/itnro.txt")
        project.put(b"other " + take, "other.txt")
    project.tag("itnro@v1", "warm")
    project.mv("scenes/itnro", "scenes/intro")
    steps = project.history(project.root / "scenes/intro")
    assert len(steps) == 3
    refs = ["intro", "scenes/intro@v1", "intro@warm", "assets/scenes/intro.v1.txt"]
    for ref in [*refs, short_hash(b"one"), "scenes/itnro"]:
        assert project.history(ref) == steps, ref
    with pytest.raises(cas.NotFound, match="no version 'v9'"):
        project.history("intro@v9")
    assert project.history("never-seen.txt") == []


def test_a_version_of_a_tracked_file_gives_the_steps_of_that_file(project):
    (brief := project.root / "BRIEF.md").write_bytes(b"one")
    project.track("BRIEF.md")
    brief.write_bytes(b"two")
    project.snapshot()
    assert project.history("BRIEF.md@v2") == project.history(short_hash(b"one"))
    assert project.history("BRIEF.md@v2") == project.history(brief) != []
