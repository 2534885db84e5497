"""A renamed slot keeps its versions and tags, and what the logs say of it."""

import json
import shutil

import msgspec
import pytest

import cas
from cas.model.clock import timestamp
from cas.store.plan import Plan
from tests.by_hand import manifest
from tests.capture.test_ralphy_takes import generate

CALL = {"provider": "fal", "endpoint": "flux", "kind": "image", "status": "ok"}
RENAMED = {"b.v1.png": b"one", "b.png": b"two", "t.png": b"other"}


def files(project):
    top = project.root / "assets"
    return {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("*") if p.is_file()}


def assert_settled(project):
    verdict = project.verify(strict=True)
    assert verdict.ok, verdict
    assert project.snapshot().changes == []
    assert project.audit().breaches == []


def by_hand(project, *paths):
    for old, new in zip(paths[::2], paths[1::2], strict=True):
        (project.root / "assets" / new).parent.mkdir(exist_ok=True)
        (project.root / "assets" / old).rename(project.root / "assets" / new)


def made(project, slot, content, price, **inputs):
    """As another tool logs a take: by its path, and with no hash."""
    project.put(content, slot, ext=".png")
    output = {"local": f"assets/{slot}.png", "bytes": len(content)}
    entry = {"slot": slot, "input": {"prompt": content.decode(), **inputs}, "output": output}
    (project.root / "logs").mkdir(exist_ok=True)
    with open(project.root / "logs/generations.jsonl", "a") as log:
        stamp = {"timestamp": timestamp(), "cost_usd": price}
        print(json.dumps(CALL | entry | stamp), file=log)
    project.snapshot()


@pytest.fixture
def scene(project):
    project.put(b"one", "a.png")
    project.put(b"two", "a.png")
    project.put(b"other", "t.png")
    project.tag("a@v1", "first")
    return project


def test_names_versions_and_tags_follow(scene, cli):
    inode = (scene.root / "assets/a.png").stat().st_ino
    assert "a is now b, at assets/b.png" in cli("mv", "a", "b").stdout
    assert files(scene) == RENAMED and list(manifest(scene)["slots"]) == ["b", "t"]
    assert (scene.root / "assets/b.png").stat().st_ino == inode
    assert scene.get("b@first") == b"one"
    assert_settled(scene)
    with pytest.raises(cas.NotFound, match="a was renamed to b"):
        scene.get("a@v1")
    assert [scene.put(b"new", name)[0].version for name in ("b.png", "a.png")] == [3, 1]
    assert_settled(scene)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("a", "b.png", "b"),
        ("a", "x/", "x/a"),
        ("a", "A", "A"),
        ("assets/a.png", "b", "b"),
        ("assets/a.png", "assets/x/b.png", "x/b"),
    ],
)
def test_a_name_or_a_path_will_do(scene, old, new, name):
    [moved] = scene.mv(old, new)
    assert (moved.new, moved.new_file) == (name, f"assets/{name}.png")
    assert_settled(scene)


@pytest.mark.parametrize(("old", "new"), [("x", "y/z"), ("assets/x", "assets/y/z")])
def test_a_folder_moves_and_leaves_nothing(project, old, new):
    for name in ("x/a", "x/a", "x/in/b"):
        project.put(name.encode(), name, ext=".png")
    assert [each.new for each in project.mv(old, new)] == ["y/z/a", "y/z/in/b"]
    assert [each.name for each in (project.root / "assets").iterdir()] == ["y"]
    assert_settled(project)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a", "t", "in the way|already"),
        ("a", "T", "already"),
        ("a", "a", "already"),
        ("a", "stranger", "in the way"),
        ("a", "t.png/b", "is a file"),
        ("a", "../b", "leaves the project"),
        ("a", "/b", "outside"),
        ("a", "b.v2", "kept for versions"),
        ("a", "b.jpg", "cannot become"),
        ("a", " ", "empty"),
        ("a@v1", "b", "one version"),
        ("nothing", "b", "no slot"),
    ],
)
def test_a_refusal_changes_nothing(scene, old, new, cause):
    (scene.root / "assets/stranger.png").write_bytes(b"not recorded")
    before = files(scene), scene.verify().head
    with pytest.raises(cas.CasError, match=cause):
        scene.mv(old, new)
    assert (files(scene), scene.verify().head) == before


def test_a_removed_slot_gives_up_its_name(scene):
    scene.rm("t")
    scene.mv("a", "t")
    assert (scene.get("t"), scene.get("t-removed")) == (b"two", b"other")
    assert_settled(scene)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("paths", [("a.png", "b.png"), ("a.png", "b.png", "a.v1.png", "b.v1.png")])
def test_files_that_were_moved_by_hand(scene, paths, told):
    by_hand(scene, *paths)
    problem = scene.verify().problems[0]
    assert "repair" in problem.fix and "mv a NEW" in problem.detail and "rm a" in problem.detail
    if told:
        scene.mv("a", "b")
    else:
        done = scene.snapshot()
        assert ([(c.type, c.name) for c in done.changes], done.missing) == ([("moved", "b")], [])
    assert files(scene) == RENAMED and scene.get("b@first") == b"one"
    assert_settled(scene)


def test_a_file_that_was_moved_and_then_replaced_is_the_next_take(scene):
    (scene.root / "assets/a.png").unlink()
    (scene.root / "assets/b.png").write_bytes(b"three")
    scene.mv("a", "b")
    assert [scene.get(f"b@v{n}") for n in (2, 3)] == [b"two", b"three"]
    assert scene.verify(strict=True).ok


def test_a_snapshot_follows_a_folder_whose_files_are_alike(project):
    for name in ("x/a", "x/b"):
        project.put(b"same", name, ext=".png")
    by_hand(project, "x", "y")
    project.snapshot()
    assert [each.name for each in project.ls()] == ["y/a", "y/b"]
    assert_settled(project)


def test_a_copy_or_a_doubt_is_no_move(scene):
    shutil.copy(scene.root / "assets/t.png", scene.root / "assets/u.png")
    shutil.copy(scene.root / "assets/a.png", scene.root / "assets/c.png")
    by_hand(scene, "a.png", "b.png")
    assert scene.snapshot().missing == ["assets/a.png"]
    assert [each.name for each in scene.ls()] == ["a", "b", "c", "t", "u"]


def test_ralphys_entry_follows_even_with_a_take_that_is_not_recorded(project):
    generate(project, "A")
    project.adopt()
    generate(project, "B")
    project.mv("bg", "sky")
    [(name, entry)] = manifest(project)["slots"].items()
    assert (name, entry["path"]) == ("sky", str(project.root / "assets/images/sky.png"))
    assert [row["model"] for row in entry["versions"]] == ["A", "B"]
    assert_settled(project)
    generate(project, "C")
    project.snapshot()
    assert (project.get("bg@v1"), project.get("sky")) == (b"C", b"B")
    assert_settled(project)


def test_the_next_writer_finishes_a_move(project, monkeypatch):
    generate(project, "A")
    project.adopt()
    generate(project, "B")
    with monkeypatch.context() as patch:
        patch.setattr(Plan, "swap", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            project.mv("bg", "sky")
    project.snapshot()
    assert files(project) == {"images/sky.v1.png": b"A", "images/sky.png": b"B"}
    assert list(manifest(project)["slots"]) == ["sky"]
    assert_settled(project)


@pytest.fixture
def film(project):
    made(project, "a", b"one", 1)
    made(project, "a", b"second", 2)
    made(project, "cut", b"the cut", 4, image="assets/a.png")
    project.mv("a", "b")
    return project


def test_prompts_and_lineage_follow(film):
    shown = json.dumps(msgspec.to_builtins(film.show("b")))
    assert '"prompt": "one"' in shown and '"prompt": "second"' in shown
    assert "b@v2" in json.dumps(msgspec.to_builtins(film.show("cut")))
    assert len(list(film.read_log("generations", slot="b"))) == 2
    audit = film.audit()
    assert (audit.stale, audit.gone, audit.breaches) == ([], [], [])
    assert {g.key: g.total_usd for g in audit.spend["slot"].groups} == {"b": 3, "cut": 4}
    film.promote("b", 1)
    assert [each.ref for each in film.audit().stale] == ["cut@v1"]


def test_a_name_that_is_used_again_has_its_own_calls(film):
    made(film, "a", b"unrelated", 8)
    spent = film.audit().spend["slot"].groups
    assert {g.key: g.total_usd for g in spent} == {"a": 8, "b": 3, "cut": 4}


def test_a_slot_is_followed_to_where_a_new_file_would_be_tracked(scene):
    scene.track("refs/**")
    (scene.root / "refs").mkdir()
    for name in ("a.png", "a.v1.png"):
        (scene.root / "assets" / name).rename(scene.root / "refs" / name)
    assert [(c.type, c.name) for c in scene.snapshot().changes] == [("moved", "refs/a")]
    assert scene.get("refs/a@first") == b"one"
    assert_settled(scene)


def test_a_logged_take_that_was_renamed_is_not_said_to_be_gone_or_unprotected(project, cli):
    project.put(b"take", "sceen.png", log={**CALL, "input": {}})
    project.mv("sceen", "scene")
    assert project.verify().notes == [] and project.status().left_out == []
    assert "What happened" in (report := cli("audit").stdout) and "added assets/scene.png" in report
    (project.root / "logs/notes.txt").write_text("no rule keeps this")
    assert [each.path for each in project.status().left_out] == ["logs/notes.txt"]
    project.rm("scene")
    assert project.verify().notes == []


def test_costs_stay_with_their_slots_when_two_copies_used_one_name(project, tmp_path):
    project.put(b"old", "a.png", log={**CALL, "input": {}, "cost_usd": 1})
    project.remote_add("origin", tmp_path / "remote")
    project.push()
    (other := cas.Project(tmp_path / "other")).clone(tmp_path / "remote")
    project.put(b"theirs", "b.png", log={**CALL, "input": {}, "cost_usd": 2})
    project.push()
    other.mv("a", "b")
    other.put(b"ours", "b.png", log={**CALL, "input": {}, "cost_usd": 4})
    other.pull(join=True)
    costs = {each.key: each.total_usd for each in other.cost(by="slot").groups}
    assert costs == {"b": 2, "b-local": 5}


@pytest.mark.parametrize("names", [("x", "y"), ("y", "x")])
def test_any_step_can_be_gone_back_to_though_two_slots_have_had_one_name(project, names):
    trees = {}

    def note():
        trees[project.history(tail=1)[0].step] = files(project)

    for content, name in zip((b"first", b"second"), names, strict=True):
        project.put(content, "b", ext=".png")
        note()
        project.mv("b", name)
        note()
    for step in (1, 1, 3, 1, 4, 2, 1, 3, 2, 4):
        project.undo(to=step)
        assert files(project) == trees[step]
        assert_settled(project)


def test_a_renamed_file_is_not_gone_when_its_old_name_returns_with_another_extension(project):
    project.put(b"one", "a", ext=".png", log=CALL | {"input": {}})
    project.mv("a", "b")
    project.put(b"another slot", "a", ext=".jpg")
    assert project.verify().notes == []


def test_a_slot_takes_no_versions_from_one_that_leaves_its_place_in_the_same_move(project):
    project.put(b"outer", "f/s", ext=".png")
    project.put(b"inner one", "f/f/s", ext=".png")
    project.put(b"inner two", "f/f/s", ext=".jpg")
    project.mv("f", "f/f")
    assert files(project) == {
        "f/f/s.png": b"outer",
        "f/f/f/s.v1.png": b"inner one",
        "f/f/f/s.jpg": b"inner two",
    }
    assert len(project.show("f/f/s").versions) == 1
    assert_settled(project)
