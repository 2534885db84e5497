import errno
import sys

import pytest

import cas
from cas.store import disk, staging
from cas.store.files import CHUNK_BYTES
from tests.conftest import failing

SIZE = 2 * CHUNK_BYTES + 100


@pytest.mark.parametrize("at", [0, CHUNK_BYTES, SIZE - 1])
@pytest.mark.parametrize("copy", ["objects", "vault/objects"])
def test_one_flipped_bit_in_either_large_copy_is_found(project, copy, at):
    (take,) = project.put(bytes(SIZE), "clip.mp4")
    path = project.root / ".ralph-cas" / copy / take.blake3[:2] / take.blake3[2:]
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(at)
        file.write(b"\1")

    kinds = [problem.kind for problem in project.verify().problems]

    assert kinds == ["edited" if copy == "objects" else "corrupt"]


def test_two_copies_with_the_same_damage_are_not_taken_for_sound(project):
    project.put(bytes(SIZE), "clip.mp4")
    for path in project.root.glob(".ralph-cas/**/objects/??/*"):
        path.chmod(0o644)
        path.write_bytes(b"\1" * SIZE)

    assert [problem.kind for problem in project.verify().problems] == ["lost"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a whole file system")
def test_an_error_that_only_early_write_back_hears_of_stops_the_commit(
    project, source, monkeypatch
):
    project.put(b"take", "scene.png")
    paths = [source(f"{number}.png", b"%d" % number) for number in range(3)]

    monkeypatch.setattr(staging, "_WRITE_BACK_FILES", 2)
    monkeypatch.setattr(disk, "sync_file_system", failing(errno.EIO))
    with pytest.raises(cas.Failed, match="Input/output"):
        project.put(paths)
    assert [item.name for item in project.ls()] == ["scene"]
