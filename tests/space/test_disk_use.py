import os
import subprocess
import time
from datetime import datetime, timedelta

import pytest

import cas

SIZE = 64 << 10


def take(letter):
    return letter.encode() * SIZE


def blocks_in_use(root):
    listed = subprocess.check_output(["find", root, "-type", "f"], text=True).splitlines()
    files = [path for path in listed if not path.endswith("asset-manifest.json")]
    return sum({s.st_ino: s.st_blocks * 512 for s in map(os.stat, files)}.values())


def test_du_counts_each_inode_once_and_adds_up_to_the_disk(project):
    for letter in "abc":
        project.put(take(letter), "scene.png")
    project.promote("scene", 1)
    project.put(take("a"), "twin.png")
    (project.root / ".ralph-cas/tmp/1-dead").mkdir()
    (project.root / ".ralph-cas/tmp/1-dead/0").write_bytes(take("z"))

    use = project.du()

    assert {slot.slot: slot.bytes for slot in use.slots} == {"scene": 6 * SIZE, "twin": SIZE}
    assert use.classes["tmp"] == SIZE
    assert use.total_bytes == blocks_in_use(project.root)


def test_du_foretells_what_a_purge_frees(project):
    for letter in "abc":
        project.put(take(letter), "scene.png")
    project.put(take("b"), "twin.png")
    before = project.du()

    project.purge(rejected=True, yes=True)

    assert before.purgeable_bytes == 3 * SIZE
    assert before.classes["slots"] - project.du().classes["slots"] == before.purgeable_bytes
    assert project.verify(strict=True).ok


def test_a_bulk_purge_spares_current_tagged_and_input_versions(project):
    for letter in "abcd":
        project.put(take(letter), "scene.png")
    project.tag("scene@v1", "client")
    project.put(b"cut", "render.mp4", inputs=["scene@v2"])

    listed = project.purge(rejected=True)

    assert [item.ref for item in listed.items] == ["scene@v3"]
    assert project.get("scene@v3") == take("c")
    assert project.purge(rejected=True, older_than="14d", yes=True).items == []
    assert project.purge(rejected=True, older_than="0s", yes=True).items == listed.items
    assert [project.get(f"scene@v{n}") for n in (1, 2, 4)] == [take("a"), take("b"), take("d")]
    with pytest.raises(cas.NotFound, match="purged"):
        project.get("scene@v3")


def test_purge_says_what_it_frees_and_what_stays(project, cli):
    for content in (b"one", b"two", b"three"):
        project.put(content, "scene.png")
    project.put(b"one", "twin.png")

    listed = cli("purge", "scene@v1", "scene@v2").stdout

    assert "scene@v1 (3 B); its bytes stay for twin@v1" in listed
    assert "of disk: 3 B of content" in listed
    assert "current" in cli("purge", "scene", "--yes", code=1).stderr
    cli("purge", code=2)


@pytest.mark.parametrize("zone", ["WEST+8", "EAST-8"])
def test_a_datetime_without_a_zone_is_local_time(project, monkeypatch, request, zone):
    for letter in "ab":
        project.put(take(letter), "scene.png")
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        before, after = (datetime.now() + timedelta(hours=hours) for hours in (-1, 1))

        assert list(project.timeline(since=before)) and not list(project.timeline(since=after))
        assert project.purge(rejected=True, older_than=before).items == []
        assert project.purge(rejected=True, older_than=after).items
        assert project.restore("scene", at=after)[0].version == 2
        with pytest.raises(cas.NotFound, match="had been recorded"):
            project.restore("scene", at=before)
