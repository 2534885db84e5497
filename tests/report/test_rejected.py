"""What `purge --rejected` spares, in the shapes in which Ralphy logs its calls."""

import pytest

from tests.logs.lines import call

from .scenes import append, make, write

ELSEWHERE = "/Users/someone/workspace/projects/film"


@pytest.fixture
def takes(project):
    for name in ("a.v1.mp4", "a.v2.mp4", "a.mp4"):
        write(project, f"assets/{name}", name.encode())
    project.adopt()


def chosen(project):
    return [item.ref for item in project.purge(rejected=True).items]


@pytest.mark.parametrize(
    "fields",
    [
        {"input": {"srcs": ["assets/a.v2.mp4"], "dst": "render/cut.mp4"}},
        {"input": {"srcs": [f"{ELSEWHERE}/assets/a.v2.mp4"], "dst": "assets/cut.mp4"}},
        {"input": {"src": "workspace/projects/film/assets/a.v2.mp4", "dst": "/tmp/cut.mp4"}},
        {"input": {"srcs": ["a.v2.mp4"], "dst": "cut.mp4"}},
        {"input": {"src": "../assets/a.v2.mp4"}, "output": {"local": "assets/cut.mp4"}},
        {"input": {"video": "assets/a.v2.mp4"}, "output": {"local": "renders/gone.mp4"}},
        {"input": {"video": "assets/a.v2.mp4"}, "output": {"url": "https://example.com/a"}},
        {"input": {"video": "assets/a.v2.mp4"}},
    ],
)
def test_a_take_that_a_call_used_is_spared(project, takes, fields):
    append(project, call(**fields))
    write(project, "assets/cut.mp4", b"cut")
    project.adopt()

    assert chosen(project) == ["a@v1"]


def test_what_a_used_take_was_made_from_is_spared_too(project):
    project.put(b"old still", "still.png")
    project.put(b"old clip", "clip.mp4", inputs=["still"])
    project.put(b"new still", "still.png")
    project.put(b"new clip", "clip.mp4")
    append(project, call(input={"srcs": ["assets/clip.v1.mp4"], "dst": "cut.mp4"}))

    assert chosen(project) == []


def test_a_cut_that_names_slots_spares_the_takes_that_were_current_then(project):
    project.put(b"1", "a.mp4")
    project.put(b"2", "a.mp4")
    make(project, b"cut", "cut.mp4", segments=[{"slot": "a", "duration_s": 2}])
    project.put(b"3", "a.mp4")

    assert chosen(project) == ["a@v1"]


def test_the_inputs_of_a_tagged_take_are_spared(project, takes):
    make(project, b"first cut", "cut.mp4", src="assets/a.v2.mp4")
    project.tag("cut@v1", "approved")
    project.put(b"second cut", "cut.mp4")

    assert chosen(project) == ["a@v1"]


def test_a_failed_call_and_a_rejected_cut_spare_nothing(project, takes):
    append(project, call(input={"src": "assets/a.v1.mp4"}, status="error"))
    make(project, b"first cut", "cut.mp4", src="assets/a.v2.mp4")
    project.put(b"second cut", "cut.mp4")

    assert chosen(project) == ["a@v1", "a@v2", "cut@v1"]


def test_dst_names_the_file_that_a_call_made(project, takes):
    append(project, call(input={"srcs": ["assets/a.v2.mp4"], "dst": "assets/cut.mp4"}))
    write(project, "assets/cut.mp4", b"cut")
    project.adopt()

    assert [link.ref for link in project.show("cut").made_from] == ["a@v2"]
