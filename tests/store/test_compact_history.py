"""History as packs and deltas: it takes little room, reads back exactly, and purges for good."""

import os
import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cas
from cas.store.vault import deposit
from tests.by_hand import (
    VAULT,
    damage_stored,
    digest,
    flipped,
    overwrite,
    stored_at,
    stored_contents,
    stored_files,
    write,
)

from .looking import assert_repairs, problems

SMALL, LARGE = 20_000, 1_500_000  # One is packed, and the other gets a file of its own.


def table(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex().encode()


def edits(size, count):
    content = bytearray(table(size))
    for number in range(count):
        content[number * 97 : number * 97] = b"<edit %d>" % number
        yield bytes(content)


def record(project, contents, name="table.csv"):
    project.track(name)
    for content in contents:
        write(project.root, {name: content})
        project.snapshot()
    return list(contents)


def vault_bytes(project):
    return sum(path.stat().st_size for path in stored_files(project.root))


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_small_edit_costs_a_few_hundred_bytes(project, size):
    versions = record(project, list(edits(size, 12)))
    assert vault_bytes(project) < size * 0.6 + 11 * 600
    assert [project.get(f"table.csv@v{n}") for n in range(1, 13)] == versions
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("together", [False, True])
def test_a_checkpoint_is_built_on_the_one_with_the_name_before(project, together):
    project.track("*.pt")
    for step, content in zip((900, 1000, 1100), edits(LARGE, 3), strict=True):
        write(project.root, {f"ckpt-{step}.pt": content})
        if not together:
            project.snapshot()
    project.snapshot()
    assert vault_bytes(project) < LARGE * 0.6
    assert project.verify(strict=True).ok


def test_media_and_takes_stay_plain_files(project):
    noise, text = random.Random(1).randbytes(LARGE), table(SMALL)
    record(project, [noise], "clip.mp4")
    record(project, [text])
    project.put(text, "script.txt")
    assert [stored_at(project.root, each).read_bytes() for each in (noise, text)] == [noise, text]
    assert project.verify(strict=True).ok


def test_packs_stay_few(project):
    record(project, list(edits(200, 40)))
    assert len(stored_files(project.root)) <= 8 and project.verify(strict=True).ok


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("doomed", [[1], [2], [1, 2, 4], [1, 2, 3, 4, 5, 6, 7]], ids=str)
def test_a_purge_leaves_no_trace_and_frees_the_disk(project, size, doomed):
    secrets = {n: random.Random(n).randbytes(4000) for n in doomed}
    versions = [secrets.get(n, b"") + each for n, each in enumerate(edits(size, 8), 1)]
    record(project, versions)
    before = vault_bytes(project)

    project.purge([f"table.csv@v{n}" for n in doomed], yes=True)

    kept = {n: each for n, each in enumerate(versions, 1) if n not in doomed}
    assert {n: project.get(f"table.csv@v{n}") for n in kept} == kept
    assert sorted(stored_contents(project.root)) == sorted(kept.values())
    on_disk = b"".join(path.read_bytes() for path in stored_files(project.root))
    assert not any(secret[100:132] in on_disk for secret in secrets.values())
    assert vault_bytes(project) < before and project.verify(strict=True).ok


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_damage_costs_the_version_and_those_built_on_it_and_the_file_mends_the_last(project, size):
    versions = record(project, list(edits(size, 3)))
    damage_stored(project.root, versions[1], "flip", at=-1)

    assert sorted(kind for kind, _ in problems(project)) == ["corrupt", "lost"]
    (lost,) = project.repair().remaining

    assert "table.csv@v2" in lost.detail
    (project.root / "table.csv").unlink()
    assert [project.get(f"table.csv@v{n}") for n in (1, 3)] == [versions[0], versions[2]]
    project.purge("table.csv@v2", yes=True)
    assert problems(project) == []


def test_a_new_version_is_never_built_on_a_damaged_one(project):
    first, second = edits(SMALL, 2)
    record(project, [first])
    damage_stored(project.root, first, "flip", at=50)
    record(project, [second])
    (project.root / "table.csv").unlink()
    assert project.get("table.csv@v2") == second


def test_a_flipped_byte_anywhere_in_a_pack_is_found_and_costs_one_entry_at_most(project):
    contents = {f"{name}.txt": f"the first state of {name}\n".encode() * 3 for name in "abc"}
    write(project.root, contents)
    project.track("*.txt")
    for name in contents:
        (project.root / name).unlink()
    project.snapshot()
    (pack,) = stored_files(project.root)
    sound = pack.read_bytes()
    for at in range(len(sound)):
        overwrite(pack, flipped(sound, at))
        found = project.verify().problems
        assert len(found) == 1, at
        spared = [name for name in contents if name not in found[0].detail]
        assert len(spared) >= 2 and all(project.get(name) == contents[name] for name in spared)
    overwrite(pack, flipped(sound, 20))
    assert_repairs(project)
    assert {name: project.get(name) for name in contents} == contents


def test_a_reader_follows_content_into_a_merged_pack(project):
    from cas.store.vault import Vault

    (first,) = record(project, [b"first"])
    vault = Vault.of(str(project.root))
    assert vault.is_sound(digest(first))
    record(project, [b"%d" % number for number in range(deposit._MERGED_AT_ONCE + 1)])
    assert b"".join(vault.chunks(digest(first))) == first


@pytest.mark.parametrize("as_slot", [False, True])
def test_holes_stay_holes(project, as_slot):
    path = project.root / ("assets/disk.png" if as_slot else "disk.img")
    path.parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        file.write(b"start")
        file.seek(20 << 20)
        file.write(b"middle")
        file.truncate(40 << 20)
    content = path.read_bytes()
    project.adopt() if as_slot else project.track("disk.img")
    subprocess.run(["rm", "-rf", path, project.root / ".ralph-cas/objects"], check=True)

    project.restore(path)

    assert path.read_bytes() == content
    on_disk = (path, *(project.root / VAULT).rglob("*"))
    assert sum(each.stat().st_blocks for each in on_disk) * 512 < 1 << 20


change = st.one_of(
    st.tuples(st.just("splice"), st.integers(0, 5000), st.integers(0, 300), st.binary(max_size=99)),
    st.tuples(st.just("anew"), st.sampled_from([0, 1, 3000, SMALL, 1_100_000]), st.booleans()),
    st.tuples(st.just("revert"), st.integers(0, 20)),
    st.tuples(st.just("purge"), st.integers(0, 20)),
    st.tuples(st.just("put"), st.integers(0, 20)),
)


@settings(max_examples=40, deadline=None)
@given(st.lists(change, min_size=4, max_size=16))
def test_any_contents_edits_and_purges_read_back_exactly(changes):
    with tempfile.TemporaryDirectory() as folder:
        project = cas.Project(folder, warn=lambda message: None)
        project.track("/f")
        live, last, takes, content = {}, 0, [], table(3000)
        for kind, number, *rest in changes:
            earlier = sorted(live)[number % len(live)] if live else None
            if kind == "purge" and earlier not in (None, last):
                project.purge(f"f@v{earlier}", yes=True)
                del live[earlier]
            elif kind == "put" and earlier:
                project.put(live[earlier], "take.txt")
                takes.append(live[earlier])
            elif kind == "splice":
                content = content[:number] + rest[1] + content[number + rest[0] :]
            elif kind == "anew":
                content = table(number, last) if rest[0] else os.urandom(number)
            elif earlier:
                content = live[earlier]
            if content != live.get(last):
                Path(folder, "f").write_bytes(content)
                project.snapshot()
                live[last := last + 1] = content
        Path(folder, "f").unlink()
        assert {number: project.get(f"f@v{number}") for number in live} == live
        assert set(stored_contents(project.root)) == {*live.values(), *takes}
        assert problems(project) == []
