"""The reports tell a renamed slot from the one that takes its old name."""

from tests.store.test_renamed_slots import film, made  # noqa: F401


def test_costs_and_inputs_stay_with_the_renamed_slot(film):  # noqa: F811
    made(film, "a", b"unrelated", 8)
    made(film, "a", b"unrelated again", 16)
    assert {g.key: g.total_usd for g in film.cost("slot").groups} == {"a": 24, "b": 3, "cut": 4}
    assert film.audit().stale == []
    film.promote("b", 1)
    assert [each.ref for each in film.audit().stale] == ["cut@v1"]


def test_an_edit_under_a_new_version_name_is_a_breach(film):  # noqa: F811
    (path := film.root / "assets/b.v1.png").unlink()
    path.write_bytes(b"painted over")
    film.snapshot()
    path.unlink()
    film.restore("assets/b.v1.png")
    assert [each.path for each in film.audit().breaches] == ["assets/b.v1.png"]


def test_an_input_that_is_a_tracked_file_may_move_and_may_not_go(project):
    (project.root / "refs").mkdir()
    (project.root / "refs/face.png").write_bytes(b"face")
    project.track("refs*/**")
    made(project, "cut", b"the cut", 1, image="refs/face.png")
    (project.root / "refs").rename(project.root / "refs2")
    project.snapshot()
    assert project.audit().stale == []
    (project.root / "refs2/face.png").unlink()
    project.snapshot()
    assert [each.ref for each in project.audit().stale] == ["cut@v1"]
