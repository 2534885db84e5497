import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cas
from cas.report.patches import unified
from tests.report.scenes import HOSTILE, append, make, write

TOKEN = "sk-dummy-41"


def test_show_lists_a_slots_takes(project, cli):
    make(project, b"a", "s.png", 0.15, prompt="a pier")
    project.put(b"b", "s.png", note="by hand")

    first, second = cli("show", "s").stdout.splitlines()[2:]

    assert all(word in first for word in ("v1", "earlier", "0.15", "recorded", "paint", "a pier"))
    assert all(word in second for word in ("v2", "kept", "current", "by hand"))


def test_any_file_is_known_by_its_bytes(project, source, cli):
    make(project, b"a", "s.png", prompt="a pier")
    project.put(b"b", "s.png")
    copy = source(os.fsdecode(b"mailed-\xff.bin"), b"a")

    shown = json.loads(cli("show", copy, "--json").stdout)

    assert (shown["refs"], shown["entries"][0]["prompt"]) == (["s@v1"], "a pier")
    assert project.show(shown["blake3"][:8]).refs == ["s@v1"]
    assert project.show("assets/s.v1.png").refs == ["s@v1"]
    with pytest.raises(cas.NotFound, match="no stored version"):
        project.show(source("other.png", b"z"))


def test_a_file_that_changed_on_disk_is_not_taken_for_its_record(project, cli):
    write(project, "plan.md", b"one\n")
    project.track("plan.md")
    write(project, "plan.md", b"two\n")

    assert "has changed on disk" in cli("show", "plan.md").stdout
    assert project.diff("plan.md@v1", "plan.md").patch.endswith("-one\n+two\n")


def test_a_score_belongs_to_the_bytes_that_were_scored(project, source):
    def score(minute, content, mean):
        write(project, "outputs/best.csv", content)
        line = {"type": "eval", "eval_id": str(mean), "candidate": "outputs/best.csv", "mean": mean}
        append(project, {"ts": f"2026-03-14T10:0{minute}Z", **line}, log=".ml-ralph/log.jsonl")

    score(1, b"first", 0.7)
    project.adopt()
    score(2, b"never stored", 0.75)
    score(3, b"third", 0.81)
    project.snapshot()

    for content, mean in ((b"first", 0.7), (b"third", 0.81)):
        found = project.show(source("x.csv", content)).scores
        assert [(each.mean, each.match) for each in found] == [(mean, "inferred")]
    assert [each.match for each in project.audit().scores] == ["inferred", "unknown", "inferred"]


def test_diff_of_media_gives_sizes_and_settings_but_no_credentials(project, cli):
    make(project, b"a", "s.png", prompt="a pier", seed=1, voice={"pace": 1}, api_key=TOKEN)
    make(project, b"bbb", "s.png", prompt="a jetty", seed=1, voice={"pace": 2})

    printed = cli("diff", "s@v1", "s@v2").stdout

    assert "size: 1 -> 3 bytes" in printed
    assert 'prompt: "a pier" -> "a jetty"\nvoice.pace: 1 -> 2\n' in printed
    assert "seed" not in printed
    assert TOKEN not in printed


_TEXTS = st.lists(st.sampled_from([*"abcdefg\t", "", "h\r"]), max_size=30).map("\n".join)


@settings(max_examples=60, deadline=None)
@given(_TEXTS, _TEXTS)
def test_git_applies_every_patch(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("patch")
    (folder / "f").write_bytes(old.encode())
    if patch := unified(old, new, "a/f", "b/f"):
        command = ["git", "apply", "--whitespace=nowarn"]
        subprocess.run(command, input=patch.encode(), cwd=folder, check=True)

    assert (folder / "f").read_bytes() == new.encode()


def test_a_long_file_with_every_other_line_changed_gives_the_smallest_patch():
    old = "".join(f"{n}\n" for n in range(20_000))
    new = "".join(f"{n}{'!' * (n % 2)}\n" for n in range(20_000))

    assert unified(old, new, "a", "b").count("\n-") == 10_000


def test_hostile_text_cannot_steer_a_terminal(project, cli):
    make(project, b"plain\n", "s.txt", prompt="x")
    make(project, HOSTILE.encode(), "s.txt", prompt=HOSTILE, **{HOSTILE: HOSTILE})

    for command in (("show", "s"), ("show", "s@v2"), ("diff", "s@v1", "s@v2")):
        printed = cli(*command).stdout
        assert "onerror" in printed
        assert not {"\x1b", "\u202e"} & set(printed)


def test_ralphrc_is_in_no_report_under_any_name(project, source, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    first = f"KEY={TOKEN}\n".encode()
    write(project, ".ralphrc", first)
    project.adopt()
    write(project, ".ralphrc", first + b"MORE=1\n")
    project.snapshot()
    project.put(first, "copy.txt")
    project.put(first, "picture.png")
    project.put(b"plain\n", "other.txt")
    write(project, ".ralphrc", first + b"UNRECORDED=1\n")
    link = tmp_path / "link.txt"
    link.symlink_to(source(".ralphrc", first + b"ELSEWHERE=1\n"))
    refs = [".ralphrc", ".ralphrc@v1", ".ralphrc@v2", project.show("copy").blake3[:10], "copy"]

    reports = [project.diff("other", ref) for ref in (*refs, link)]
    reports += [project.diff(ref, "other") for ref in refs]
    assert all("secrets" in each.no_patch for each in reports)
    reports += [*map(project.show, refs), project.audit(html=tmp_path / "a.html")]

    assert TOKEN not in repr(reports)
    assert "base64" not in (tmp_path / "a.html").read_text()


def test_diff_names_the_secret_file_whose_lines_it_hides(project, source):
    project.put(b"plain\n", "other.txt")
    secret = source("e2b_api_key", f"KEY={TOKEN}\n".encode())

    found = project.diff("other", secret)

    assert found.no_patch == f"{secret} may hold secrets, so its lines are not shown"
