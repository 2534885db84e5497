"""Another tool's manifest that does not parse is never replaced."""

import os

import pytest

import cas
from tests.by_hand import write

from .tools import journal

MANIFEST = "asset-manifest.json"
GOOD = '{\n  "slots": {\n    "hero": {"kind": "image", "path": "assets/a.png"}\n  }\n}\n'
BAD = [
    (GOOD.replace('png"}', 'png",}'), "line 3"),
    (GOOD.replace("{\n", "{\n// takes\n", 1), "line 2"),
    ("\ufeff" + GOOD.replace('"image"', "NaN").replace("\n", "\r\n"), "line 3"),
    (GOOD[:30], "line 3"),
    (GOOD.encode("utf-16"), "UTF-8"),
    ("[]", "not a JSON object"),
]


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(("text", "cause"), BAD)
def test_adopt_names_the_line_and_changes_nothing(project, text, cause, dry_run):
    write(project.root, {MANIFEST: text, "assets/a.png": "A"})

    with pytest.raises(cas.Rejected, match=f"{MANIFEST}.*{cause}"):
        project.adopt(dry_run=dry_run)

    assert sorted(os.listdir(project.root)) == [MANIFEST, "assets"]


def test_a_snapshot_that_would_first_replace_it_is_refused_until_it_is_mended(project):
    project.track("*.md")
    write(project.root, {MANIFEST: BAD[0][0], "a.md": "A"})
    assert project.snapshot().changes
    write(project.root, {"assets/a.png": "A"})
    before = journal(project)

    with pytest.raises(cas.Rejected, match="line 3"):
        project.snapshot()

    assert ((project.root / MANIFEST).read_text(), journal(project)) == (BAD[0][0], before)
    write(project.root, {MANIFEST: GOOD})
    assert [each.name for each in project.snapshot().changes] == ["hero"]


def test_the_stores_own_damaged_manifest_is_still_mended(project):
    project.put(b"A", "a.png")
    write(project.root, {MANIFEST: BAD[0][0]})

    project.adopt()

    assert project.verify().ok


@pytest.mark.parametrize("has_store", [False, True])
def test_put_does_not_replace_it_either(project, has_store):
    if has_store:
        project.track("*.md")
    write(project.root, {MANIFEST: BAD[0][0]})
    before = sorted(os.listdir(project.root))

    with pytest.raises(cas.Rejected, match="line 3"):
        project.put(b"A", "a.png")

    assert sorted(os.listdir(project.root)) == before
    assert (project.root / MANIFEST).read_text() == BAD[0][0]
