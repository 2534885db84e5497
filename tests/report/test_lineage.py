import base64

from blake3 import blake3

from cas.logs.catalog import Catalog
from cas.report.lineage import inputs_in_use
from cas.store.history import read_state
from tests.logs.lines import call
from tests.report.scenes import append, make, write


def made_from(project, ref):
    return [(e.ref, e.match, e.via, e.replaced) for e in project.show(ref).made_from]


def spared(project, *contents):
    digests = inputs_in_use(Catalog(project._store, read_state(project._store)))
    return digests == {blake3(content).hexdigest() for content in contents}


def test_staleness_reaches_a_render_through_its_clip_and_ends_with_a_promote(project):
    project.put(b"a", "still.png")
    project.put(b"clip", "clip.mp4", inputs=["still"])
    project.put(b"render", "render.mp4", inputs=["clip"])
    assert not project.show("render").stale

    project.put(b"b", "still.png")

    assert made_from(project, "render") == [
        ("clip@v1", "recorded", "from", False),
        ("still@v1", "recorded", "from", True),
    ]
    assert [each.ref for each in project.audit().stale] == ["clip@v1", "render@v1"]
    assert [each.output for each in project.show("still").used_by] == ["clip@v1"]
    assert spared(project, b"a", b"clip")
    project.promote("still", 1)
    assert project.audit().stale == []


def test_an_entry_names_inputs_by_path_address_and_content(project):
    make(project, b"a", "one.png")
    make(project, b"b", "two.png", output={"url": "https://example.com/b.png"})
    make(project, b"c", "three.png")
    inline = "data:image/png;base64," + base64.b64encode(b"c").decode()
    frames = [{"path": "assets/one.png"}, "https://example.com/b.png", inline, "elsewhere.png"]
    make(project, b"clip", "clip.mp4", frames=frames)
    make(project, b"a2", "one.png")

    assert made_from(project, "clip") == [
        ("one@v1", "inferred", "path", True),
        ("two@v1", "recorded", "url", False),
        ("three@v1", "recorded", "hash", False),
    ]
    assert spared(project, b"a", b"b", b"c")


def test_a_path_means_the_take_that_was_promoted_at_the_time(project):
    project.put(b"a", "still.png")
    project.put(b"b", "still.png")
    project.promote("still", 1)
    make(project, b"clip", "clip.mp4", image="assets/still.png")

    assert made_from(project, "clip") == [("still@v1", "inferred", "path", False)]


def test_an_edit_of_a_slots_own_take_is_not_stale(project):
    make(project, b"a", "s.png")
    make(project, b"b", "s.png", image="assets/s.png")

    assert made_from(project, "s") == [("s@v1", "inferred", "path", False)]
    assert not project.show("s").stale
    assert spared(project, b"a")


def test_an_input_that_was_written_over_before_the_store_began_is_unknown_and_stale(project):
    write(project, "assets/still.png", b"second")
    write(project, "assets/clip.mp4", b"clip")
    still = {"local": "assets/still.png"}
    clip = call(2, output={"local": "assets/clip.mp4"}, input={"image": "assets/still.png"})
    append(project, call(1, output=still), clip, call(3, output=still))
    project.adopt()

    assert made_from(project, "clip") == [("still", "unknown", "path", True)]


def test_every_version_of_a_doubtful_input_is_spared(project):
    project.put(b"a", "still.png")
    project.put(b"b", "still.png")
    project.put(b"clip", "clip.mp4")
    append(project, call(output={"local": "assets/clip.mp4"}, input={"image": "assets/still.png"}))

    assert made_from(project, "clip") == [("still", "unknown", "path", False)]
    assert spared(project, b"a", b"b")
