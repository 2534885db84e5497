"""Each file of a small project is damaged in turn."""

import pytest

import cas
from tests.by_hand import VAULT, digest, flipped, stored_at, stored_files, write
from tests.faults.scenarios import LARGE, SMALL

from .looking import (
    JOURNALS,
    assert_repairs,
    copy_of,
    overwrite,
    problems,
    put_all,
    tree,
    without_history,
)
from .small_project import RESCUED, VERSIONS

ONE_COPY_ONLY = (RESCUED, b"- [ ] draft")


DAMAGE = {
    "delete": lambda content: None,
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "cut one byte": lambda content: content[:-1],
    "flip the first byte": lambda content: flipped(content, 0),
    "flip the middle": lambda content: flipped(content, len(content) // 2, 0x80),
    "flip the last byte": lambda content: flipped(content, len(content) - 1),
}


def damage(path, how):
    content = DAMAGE[how](path.read_bytes())
    path.unlink() if content is None else overwrite(path, content)
    return content


def right_kind(root, path, content, how):
    deleted, flip = how == "delete", how.startswith("flip")
    if path in JOURNALS:
        return "journal"
    if path == "asset-manifest.json":
        return "changed" if how == "cut one byte" else "manifest"
    if any(root / path == stored_at(root, each) for each in ONE_COPY_ONLY):
        # The first bytes of a pack are its index, which its entries give again.
        return "corrupt" if how == "flip the first byte" else "lost"
    if (
        root / path == stored_at(root, content, "object")
        and content != b"forced out"
        and not deleted
    ):
        return "edited"  # Its names are the same file.
    if path == ".ralph-cas/config.toml" and how == "cut one byte":
        return "changed"  # It means what it did, so this is an edit like any other.
    if path.startswith(".ralph-cas/"):
        return "missing" if deleted and path.endswith(".toml") else "corrupt"
    if deleted:
        return "missing"
    if path.startswith("logs/"):
        return "log-edited" if flip else "log-truncated"
    return "edited" if path.startswith("assets/") else "changed"


@pytest.mark.parametrize("how", DAMAGE)
def test_each_file_gives_one_right_finding_and_is_mended(original, tmp_path, how):
    # A damaged mark of the copy is no finding, as its twin serves; test_shelter.py has that.
    before = {path: data for path, data in tree(original).items() if "copy.json" not in path}
    assert len(before) > 25
    for number, (path, content) in enumerate(sorted(before.items())):
        project = copy_of(original, tmp_path / str(number))
        left = damage(project.root / path, how)
        kind = right_kind(original, path, content, how)

        verdict = project.verify()
        found = verdict.problems + verdict.notes
        assert [each.kind for each in found] == [kind], (path, found)
        assert verdict.ok == (kind == "changed")
        assert found[0].path in (path, VAULT) or before[found[0].path] == content
        if kind == "lost":
            assert [each.kind for each in project.repair().remaining] == ["lost"]
            continue
        assert {ref: project.get(ref) for ref in VERSIONS} == VERSIONS, path

        assert_repairs(project)
        expected = without_history(before | ({path: left} if kind == "changed" else {}))
        expected.pop(path) if path.endswith(".pack") else None  # Its entries are in a new pack.
        assert expected.items() <= tree(project.root).items(), path
        assert all(tree(project.root)[each].startswith(before[each]) for each in JOURNALS)
        assert project.verify(strict=True).ok or kind == "changed", path
        if left and not path.startswith(".ralph-cas/") and kind != "changed":
            assert project.get(digest(left)) == left, path


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """Two files of three states. Each state is a delta of the one before, in a file of its own."""
    project = cas.Project(tmp_path_factory.mktemp("chains"))
    project.track("*.csv")
    for small, large in zip(SMALL, LARGE, strict=True):
        write(project.root, {"small.csv": small, "large.csv": large})
        project.snapshot()
    assert len(stored_files(project.root)) == 6
    return project.root


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("name", ["small.csv", "large.csv"])
def test_a_broken_delta_costs_only_what_is_built_on_it_and_not_on_disk(chains, tmp_path, name, how):
    contents = dict(enumerate(SMALL if name == "small.csv" else LARGE, 1))
    for broken, content in contents.items():
        project = copy_of(chains, tmp_path / str(broken))
        damage(stored_at(project.root, content), how)
        only_the_index = name == "small.csv" and how == "flip the first byte"
        lost = [] if only_the_index else list(range(broken, 3))  # The working file has v3.

        assert not project.verify().ok
        remaining = project.repair().remaining

        assert [each.kind for each in remaining] == ["lost"] * len(lost)
        (project.root / name).unlink()
        for number in contents:
            if number in lost:
                assert any(f"{name}@v{number}" in each.detail for each in remaining)
                with pytest.raises(cas.Damaged):
                    project.get(f"{name}@v{number}")
            else:
                assert project.get(f"{name}@v{number}") == contents[number]
        if lost:
            project.purge([f"{name}@v{number}" for number in lost], yes=True)
        assert problems(project) == []


@pytest.mark.parametrize("how", DAMAGE)
def test_disposable_files_never_give_a_wrong_answer(original, tmp_path, how):
    names = [f"cache/{path.name}" for path in (original / ".ralph-cas/cache").iterdir()]
    assert "cache/state" in names
    for number, name in enumerate([*names, "vault/lock"]):
        project = copy_of(original, tmp_path / str(number))
        project.snapshot()  # A copy's cache is stale, and would not even be read.
        (path := project.root / ".ralph-cas" / name).touch()
        overwrite(path, path.read_bytes() or b"held")
        damage(path, how)
        assert {ref: project.get(ref) for ref in VERSIONS} == VERSIONS
        assert project.snapshot().changes == []
        assert project.put(b"next", "s")[0].version == 5
        assert project.verify(strict=True).ok


def test_no_flipped_bit_of_a_manifest_passes_unseen_or_changes_history(project):
    put_all(project, b"one", b"two")
    path = project.root / "asset-manifest.json"
    sound = path.read_bytes()
    for at in range(len(sound)):
        path.write_bytes(flipped(sound, at))
        verdict = project.verify()
        found = [each.kind for each in verdict.problems + verdict.notes]
        assert found in (["manifest"], ["changed"]), (sound[at - 20 : at + 1], found)


def test_no_flipped_bit_of_a_journal_passes_unseen_or_changes_history(project):
    put_all(project, b"one")
    head = project.verify().head
    for name in JOURNALS:
        sound = (path := project.root / name).read_bytes()
        format_at = sound.index(b'"format":') + len(b'"format":')
        for damaged in (
            *(flipped(sound, at) for at in range(0, len(sound), 13)),
            sound[:format_at] + b"3" + sound[format_at + 1 :],
        ):
            path.write_bytes(damaged)
            assert problems(project) == [("journal", name)]
            assert project.verify().head == head
        path.write_bytes(sound)
