from cas.reconcile.rebuildable import AUDIT_SIGNATURE
from tests.report.scenes import make, write


def test_a_page_that_is_written_into_the_project_is_not_stored_as_history(project):
    make(project, b"a", "s.png")
    write(project, "mine.html", b"<!doctype html>")
    project.adopt()
    for _ in range(2):
        project.audit(html=project.root / "audit.html")
        project.snapshot()

    names = [item.name for item in project.ls()]
    assert "mine.html" in names and "audit.html" not in names
    assert project.verify(strict=True).ok


def test_a_tracked_file_that_became_a_page_is_not_taken_for_deleted(project):
    write(project, "a.html", b"mine")
    project.adopt()
    write(project, "a.html", AUDIT_SIGNATURE)
    project.snapshot()

    assert not any(file.deleted for file in project.audit().changed_files)
    assert project.get("a.html@v1") == b"mine"
    assert project.verify(strict=True).ok
