import shutil

import pytest

import cas
from tests.by_hand import JOURNALS, digest

from .places import (
    LOG,
    append,
    assert_alike,
    assert_sound,
    flip,
    holds,
    put,
    said,
    save,
    say,
    working_files,
)


def test_every_kind_of_change_arrives_without_a_local_commit(pair):
    ours, theirs = pair
    put(ours, "s", b"s three", ext=".jpg")
    put(ours, "t", b"s one")
    ours.promote("s", 1)
    say(ours, "more")
    (ours.root / "notes/plan.md").unlink()
    save(ours, "notes/plan.md/inside", b"a folder now", 0o755)
    ours.track("docs/**")
    ours.snapshot()
    ours.push()
    assert theirs.pull().ahead == 0
    assert_alike(ours, theirs)
    assert "docs/**" in (theirs.root / ".ralph-cas/config.toml").read_text()

    shutil.rmtree(theirs.root / "notes/plan.md")
    save(theirs, "notes/plan.md", b"a file again")
    theirs.snapshot()
    theirs.push()
    ours.pull()
    assert_alike(ours, theirs)


def test_unrecorded_bytes_are_stored_before_they_are_replaced(pair):
    ours, theirs = pair
    put(theirs, "s", b"s three")
    put(theirs, "new", b"new one")
    save(theirs, "notes/plan.md", b"plan two")
    say(theirs, "theirs")
    theirs.snapshot()
    theirs.push()
    edits = {"assets/s.png": b"edit", "assets/new.png": b"scratch", "notes/plan.md": b"my plan"}
    for path, data in {**edits, "scratch.txt": b"left alone"}.items():
        save(ours, path, data)
    append(ours, b'{"text":"unsealed"}\n{"text":"torn"')

    pulled = ours.pull()
    assert {each.path: ours.get(each.blake3) for each in pulled.rescued} == edits
    assert said(ours) == ["base", "theirs", "unsealed", "torn"]
    assert (ours.root / "notes/plan.md").read_bytes() == b"plan two"
    assert (ours.root / "scratch.txt").read_bytes() == b"left alone"
    assert_sound(ours)


def test_a_file_deleted_there_and_edited_here_stays(pair):
    ours, theirs = pair
    (theirs.root / "notes/plan.md").unlink()
    theirs.snapshot()
    theirs.push()
    save(ours, "notes/plan.md", b"my plan")
    ours.pull()
    assert (ours.root / "notes/plan.md").read_bytes() == b"my plan"


def test_a_purge_is_honoured_even_of_what_is_current_here(pair, folder, tmp_path):
    ours, theirs = pair
    put(theirs, "s", b"s three")
    save(theirs, "notes/plan.md", b"plan two")
    theirs.snapshot()
    theirs.purge(["s@v1", "s@v2", "notes/plan.md@v1"], yes=True)
    theirs.push()
    assert ours.pull().rescued == []
    assert_alike(ours, theirs)
    fresh = cas.Project(tmp_path / "fresh")
    fresh.clone(folder.url)
    for project in (ours, fresh):
        assert not any(holds(project, data) for data in (b"s one", b"s two", b"plan one"))


@pytest.mark.parametrize("kept", [b'{"text":"rewritten"}\n', b""])
def test_an_accepted_rewrite_of_a_log_arrives(pair, kept):
    ours, theirs = pair
    save(theirs, LOG, kept)
    theirs.accept(theirs.root / LOG, "another branch")
    theirs.push()
    ours.pull()
    assert (ours.root / LOG).read_bytes() == kept
    assert_alike(ours, theirs)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("assets/new.png/x", "is a folder"), ("assets/deep", "in the way"), (LOG, "repair")],
)
def test_an_obstacle_is_refused_before_anything_changes(pair, path, cause):
    ours, theirs = pair
    put(theirs, "new", b"new")
    put(theirs, "deep/er", b"deep")
    say(theirs, "more")
    theirs.push()
    save(ours, path, b"mine\n")
    before = working_files(ours), ours.verify().head
    with pytest.raises(cas.CasError, match=cause):
        ours.pull()
    assert (working_files(ours), ours.verify().head) == before


def test_pull_is_the_way_out_after_a_rollback(pair):
    ours, theirs = pair
    older = [(ours.root / path).read_bytes() for path in JOURNALS]
    put(ours, "s", b"pushed")
    say(ours, "pushed")
    ours.push()
    put(ours, "s", b"never pushed")
    for path, data in zip(JOURNALS, older, strict=True):
        save(ours, path, data)
    with pytest.raises(cas.Damaged, match="set back"):
        ours.push()
    ours.pull()
    assert (ours.get("s@v3"), ours.get("s@v4")) == (b"pushed", b"never pushed")
    assert said(ours) == ["base", "pushed"]
    ours.push()
    theirs.pull()
    assert_alike(ours, theirs)


def test_pull_is_the_way_out_after_the_store_was_deleted(pair, folder):
    ours, theirs = pair
    shutil.rmtree(ours.root / ".ralph-cas")
    assert ours.pull(folder.url).rescued == []
    assert_alike(ours, theirs)
    assert [each.name for each in ours.remotes() if each.in_use] == ["origin"]


def test_a_folder_without_a_store_still_refuses_another_project(pair, folder, tmp_path):
    (tmp_path / "third").mkdir()
    third = cas.Project(tmp_path / "third")
    put(third, "s", b"unrelated")
    shutil.rmtree(third.root / ".ralph-cas")
    with pytest.raises(cas.Rejected, match="another project"):
        third.pull(folder.url)


def test_partial_takes_all_that_is_sound(project, other, folder):
    put(project, "a", b"sound")
    put(project, "b", b"damaged")
    project.push(folder.url)
    flip(folder, *folder.keys("packs"))
    assert other.clone(folder.url, partial=True).lost == ["b@v1"]
    assert other.get(digest(b"sound")) == b"sound"
    assert [each.kind for each in other.verify().problems] == ["lost"]
    project.push(folder.url, check=True)
    assert other.repair().ok


def test_clone_wants_an_empty_folder_and_a_remote_with_a_project(pair, folder, tmp_path):
    with pytest.raises(cas.Rejected, match="not an empty folder"):
        pair[1].clone(folder.url)
    (tmp_path / "empty").mkdir()
    for url, error in (("empty", cas.NotFound), ("absent", cas.Failed)):
        with pytest.raises(error):
            cas.Project(tmp_path / "new").clone(tmp_path / url)
        assert not (tmp_path / "new").exists()
