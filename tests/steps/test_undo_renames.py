"""Steps follow a slot through its renamings, and `undo` takes a renaming back."""

import pytest

import cas
from cas.store.plan import Plan
from tests.store.test_renamed_slots import RENAMED, assert_settled, by_hand, files

BEFORE = {"a.v1.png": b"one", "a.png": b"two", "t.png": b"other"}


@pytest.fixture
def scene(project):
    for content, name in ((b"one", "a.png"), (b"other", "t.png"), (b"two", "a.png")):
        project.put(content, name)
    return project


@pytest.mark.parametrize("told", [True, False])
def test_a_renaming_is_undone_and_done_again(scene, told):
    if told:
        scene.mv("a", "b")
    else:
        by_hand(scene, "a.png", "b.png")
        scene.snapshot()
    undone = scene.undo()
    assert (files(scene), undone.changed) == (BEFORE, ["assets/b.png -> assets/a.png"])
    assert_settled(scene)
    scene.undo(undone.step)
    assert files(scene) == RENAMED
    assert_settled(scene)


def test_an_earlier_step_is_undone_under_the_new_name(scene):
    step = scene.history()[-1].step
    scene.mv("a", "b")
    scene.put(b"two", "a.png")
    scene.undo(step)
    assert (scene.get("b"), scene.get("a")) == (b"one", b"two")
    assert_settled(scene)


def test_a_slot_that_was_renamed_again_is_left(scene):
    scene.mv("a", "b")
    step = scene.history()[-1].step
    scene.mv("b", "c")
    with pytest.raises(cas.Rejected, match="changed again"):
        scene.undo(step)


def stop_after_the_commit(command, monkeypatch):
    swap = Plan.swap
    with monkeypatch.context() as patch:
        # The snapshot that an undo takes first has no name to change, and goes through.
        patch.setattr(Plan, "swap", lambda self: 1 / 0 if self.targets else swap(self))
        with pytest.raises(ZeroDivisionError):
            command()


def replace_t(project, *takes):
    """Another slot takes the name of `t`, which is renamed and removed."""
    project.mv("t", "u")
    project.rm("u")
    for content, ext in takes:
        project.put(content, "t", ext=ext)


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(
    "work",
    [
        lambda p: replace_t(p, (b"new", ".png"), (b"newer", ".jpg")),
        lambda p: (p.mv("a", "x"), p.mv("t", "a"), p.mv("x", "t")),
        lambda p: (p.mv("a", "b"), p.put(b"new", "a.png"), p.put(b"newer", "a.png")),
        lambda p: (p.put(b"new", "n.png"), p.mv("n", "m")),
        lambda p: (p.rm("t"), p.mv("a", "t")),
    ],
)
def test_going_back_over_several_renamings(scene, work, is_stopped, monkeypatch):
    step = scene.history()[-1].step
    work(scene)
    if is_stopped:
        stop_after_the_commit(lambda: scene.undo(to=step), monkeypatch)
        scene.snapshot()
    else:
        scene.undo(to=step)
    assert files(scene) == BEFORE and [len(scene.show(n).versions) for n in "at"] == [2, 1]
    assert_settled(scene)


def test_a_slot_that_comes_back_keeps_a_name_where_another_had_the_same_bytes(scene):
    step = scene.history()[-1].step
    replace_t(scene, (b"other", ".png"))
    scene.undo(to=step)
    assert files(scene) == BEFORE and scene.verify().ok


def test_a_run_tells_of_a_move(scene):
    paths = [scene.root / "assets" / name for name in ("t.png", "u.png")]
    assert scene.run(["mv", *paths]).changed == ["assets/t.png -> assets/u.png"]


def test_a_renaming_is_not_undone_while_a_later_slot_has_the_old_name(scene):
    scene.mv("a", "b")
    step = scene.history()[-1].step
    scene.put(b"later", "a.png")
    before = files(scene)
    with pytest.raises(cas.Rejected, match=r"b cannot go back to assets/a.png.* the slot a first"):
        scene.undo(step)
    assert files(scene) == before

    scene.mv("a", "c")
    scene.undo(step)
    assert (scene.get("a"), scene.get("c")) == (b"two", b"later")
    assert_settled(scene)
