"""Each file of a small project is damaged in turn, and then the store as a whole."""

import shutil
import subprocess
import sys

import pytest

import cas
from cas.store import disk

from . import small_project
from .looking import (
    JOURNALS,
    PROMPTS,
    assert_repairs,
    assets,
    digest,
    entries,
    notes,
    overwrite,
    problems,
    put_all,
    stored_copy,
    tree,
)
from .small_project import RESCUED, VERSIONS

ONE_COPY_ONLY = (RESCUED, b"- [ ] draft")


def flipped(content, at, bit=1):
    return content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :]


DAMAGE = {
    "delete": lambda content: None,
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "cut one byte": lambda content: content[:-1],
    "flip the first byte": lambda content: flipped(content, 0),
    "flip the middle": lambda content: flipped(content, len(content) // 2, 0x80),
    "flip the last byte": lambda content: flipped(content, len(content) - 1),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = cas.Project(tmp_path_factory.mktemp("original"))
    small_project.build(project)
    assert project.verify(strict=True).ok
    return project.root


def copy_of(root, target):
    subprocess.run(["cp", "-a", root, target], check=True)
    return cas.Project(target, warn=lambda message: None)


def damage(path, how):
    content = DAMAGE[how](path.read_bytes())
    path.unlink() if content is None else overwrite(path, content)
    return content


def right_kind(path, content, how):
    deleted, flip = how == "delete", how.startswith("flip")
    if path in JOURNALS:
        return "journal"
    if path == "asset-manifest.json":
        return "changed" if how == "cut one byte" else "manifest"
    if path.startswith(".ralph-cas/vault/objects/") and content in ONE_COPY_ONLY:
        return "lost"
    if path.startswith(".ralph-cas/objects/") and content != b"forced out" and not deleted:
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


def without_history(files):
    return {p: c for p, c in files.items() if "journal" not in p and p != "asset-manifest.json"}


@pytest.mark.parametrize("how", DAMAGE)
def test_each_file_gives_one_right_finding_and_is_mended(original, tmp_path, how):
    before = tree(original)
    assert len(before) > 25
    for number, (path, content) in enumerate(sorted(before.items())):
        project = copy_of(original, tmp_path / str(number))
        left = damage(project.root / path, how)
        kind = right_kind(path, content, how)

        verdict = project.verify()
        found = verdict.problems + verdict.notes
        assert [each.kind for each in found] == [kind], (path, found)
        assert verdict.ok == (kind == "changed")
        assert found[0].path == path or before[found[0].path] == content
        if kind == "lost":
            assert [each.kind for each in project.repair().remaining] == ["lost"]
            continue
        assert {ref: project.get(ref) for ref in VERSIONS} == VERSIONS, path

        assert_repairs(project)
        expected = without_history(before | ({path: left} if kind == "changed" else {}))
        assert expected.items() <= tree(project.root).items(), path
        assert all(tree(project.root)[each].startswith(before[each]) for each in JOURNALS)
        assert project.verify(strict=True).ok or kind == "changed", path
        if left and not path.startswith(".ralph-cas/") and kind != "changed":
            assert project.get(digest(left)) == left, path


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


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_vault_alone_rebuilds_the_project(original, tmp_path, monkeypatch, interrupted):
    (tmp_path / "new/.ralph-cas").mkdir(parents=True)
    shutil.copytree(original / ".ralph-cas/vault", tmp_path / "new/.ralph-cas/vault")
    project = cas.Project(tmp_path / "new")
    assert not project.verify().ok
    if interrupted:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(disk, "open_to_append", sys.exit)
            project.repair()

    assert_repairs(project)

    assert without_history(tree(project.root)) == without_history(tree(original))
    assert project.verify(strict=True).ok


def test_losing_the_vault_costs_only_what_had_one_copy(original, tmp_path):
    project = copy_of(original, tmp_path / "copy")
    shutil.rmtree(project.root / ".ralph-cas/vault")

    assert [each.kind for each in project.repair().remaining] == ["lost", "lost"]

    project.purge([digest(RESCUED), "plan.md@v1"], yes=True)
    assert project.verify(strict=True).ok


@pytest.mark.parametrize("loss", ["rolled back", "deleted", "journals emptied", "journals deleted"])
def test_a_store_that_forgot_is_found_and_uses_no_number_twice(project, tmp_path, loss):
    store = project.root / ".ralph-cas"
    put_all(project, b"one")
    shutil.copytree(store, tmp_path / "backup")
    put_all(project, b"two", b"three")
    project.tag("s@v2", "best")
    if loss.startswith("journals"):
        for name in JOURNALS:
            damage(project.root / name, "empty" if loss.endswith("emptied") else "delete")
    else:
        shutil.rmtree(store)
    if loss == "rolled back":
        shutil.copytree(tmp_path / "backup", store)
    before = assets(project)

    assert [kind for kind, _ in problems(project)] == ["journal"]
    with pytest.raises(cas.Damaged, match=r"repair.*pull.*adopt"):
        put_all(project, b"four")
    project.log("user-prompt", {"text": "still lands"})

    assert_repairs(project)
    assert assets(project) == before
    assert entries(project, PROMPTS)[0]["text"] == "still lands"
    assert [project.get(f"s@{which}") for which in (1, "best", 3)] == [b"one", b"two", b"three"]
    assert project.put(b"four", "s")[0].version == 4


def test_a_deleted_store_says_what_it_cannot_bring_back(project):
    put_all(project, b"one")
    project.put(b"two", "s", force_overwrite=True)
    shutil.rmtree(project.root / ".ralph-cas")

    (lost,) = project.repair().remaining

    assert lost.kind == "lost" and "s@v1" in lost.detail
    assert project.put(b"one", "s")[0].version == 3
    assert problems(project) == []


def test_a_deleted_store_does_not_bless_an_edited_name(project):
    put_all(project, b"one", b"two")
    shutil.rmtree(project.root / ".ralph-cas")
    overwrite(project.root / "assets/s.png", b"scribble")

    assert ["s@v2" in each.detail for each in project.repair().remaining] == [True]

    assert project.put(b"next", "s")[0].version == 4
    assert project.get("s@v3") == b"scribble"


def test_get_by_hash_needs_no_journal(project):
    put_all(project, b"one")
    for name in JOURNALS:
        overwrite(project.root / name, b"garbage\n")
    assert project.get(digest(b"one")) == project.get(digest(b"one")[:8]) == b"one"


def test_a_rollback_of_the_whole_folder_is_shown_by_an_earlier_head(project, tmp_path):
    put_all(project, b"one")
    first = project.verify().head
    old = copy_of(project.root, tmp_path / "old")
    put_all(project, b"two")
    second = project.verify().head

    assert project.verify(against=first).ok and project.verify(against=second[:12].upper()).ok
    assert notes(old) == []
    assert [kind for kind, _ in problems(old, against=second)] == ["journal"]


def test_a_version_with_every_copy_gone_is_lost_until_it_is_put_again(project):
    put_all(project, b"one", b"two")
    overwrite(project.root / "assets/s.v1.png", b"scribble")
    stored_copy(project, b"one", "vault/objects").unlink()

    assert problems(project) == [("lost", "assets/s.v1.png")]
    assert not project.repair().ok
    for refused in (lambda: project.get("s@v1"), lambda: project.promote("s", 1)):
        with pytest.raises(cas.Damaged, match="s@v1"):
            refused()

    put_all(project, b"one")
    assert problems(project) == []
    assert project.get(digest(b"scribble")) == b"scribble"


@pytest.mark.parametrize("where", ["objects", "vault/objects"])
def test_a_folder_in_place_of_a_stored_copy_stops_nothing_else(project, where):
    put_all(project, b"one", b"two")
    (path := stored_copy(project, b"one", where)).unlink()
    path.mkdir()
    (project.root / "assets/s.png").unlink()

    assert [each.kind for each in project.repair().remaining] == ["corrupt"]
    assert assets(project) == {"s.v1.png": b"one", "s.png": b"two"}


def test_a_file_in_place_of_a_slots_folder_stops_nothing_else(project, warned):
    put_all(project, b"one", slot="deep/s")
    put_all(project, b"two")
    shutil.rmtree(project.root / "assets")
    overwrite(project.root / "assets/deep", b"mine")

    assert [each.path for each in project.repair().remaining] == ["assets/deep/s.png"]
    assert assets(project) == {"deep": b"mine", "s.png": b"two"} and "is a file" in warned[0]


def test_files_from_a_copy_that_went_its_own_way_change_no_version(project, tmp_path):
    put_all(project, b"one")
    other = copy_of(project.root, tmp_path / "other")
    put_all(project, b"ours")
    put_all(other, b"theirs", b"theirs again")
    shutil.rmtree(project.root / "assets")
    subprocess.run(["cp", "-R", "assets", "asset-manifest.json", project.root], cwd=other.root)

    assert [kind for kind, _ in problems(project)] == ["journal"]
    assert_repairs(project)

    assert [project.get(f"s@v{n}") for n in (1, 2, 3)] == [b"one", b"ours", b"theirs again"]
    assert project.get(digest(b"theirs")) == b"theirs"
