from unicodedata import normalize

import pytest


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_either_form_of_a_name_finds_it(project, stored, typed):
    for data in (b"one", b"two"):
        project.put(data, normalize(stored, "scène/café"), ext=".png")
    project.tag(normalize(stored, "scène/café@v1"), "gardé")
    (project.root / normalize(stored, "résumé.md")).write_bytes(b"text")
    project.track("*.md")
    expected = {
        "scène/café": b"two",
        "café@v1": b"one",
        "café@gardé": b"one",
        "assets/scène/café.png": b"two",
        "assets/scène/café.v1.png": b"one",
        "résumé.md@v1": b"text",
    }
    assert {ref: project.get(normalize(typed, ref)) for ref in expected} == expected


def test_the_form_that_was_typed_wins_where_both_are_kept(project):
    for form in ("NFC", "NFD"):
        (project.root / normalize(form, "é.md")).write_text(form)
    if len(list(project.root.iterdir())) == 1:
        pytest.skip("this file system takes both forms for one name")
    project.track("*.md")
    assert [project.get(normalize(form, "é.md")) for form in ("NFC", "NFD")] == [b"NFC", b"NFD"]
