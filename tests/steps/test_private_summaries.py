"""What a run and the agent are told of private files."""

import sys

from cas.steps.losses import lost_to_git
from cas.store import step_journal
from tests.by_hand import git, write


def test_a_run_that_overwrites_a_private_file_says_so(project):
    write(project.root, {".env": "TOKEN=made-up"})
    project.adopt()

    done = project.run([sys.executable, "-c", f"open({str(project.root / '.env')!r}, 'w')"])

    assert done.changed == [".env"] and done.undo


def test_a_deleted_private_file_is_a_loss_unless_git_lists_it(project):
    write(project.root, {".env": "TOKEN=made-up", "test.key": "made-up"})
    git(project.root, "init", "-q")
    git(project.root, "add", "test.key")
    project.adopt()
    for name in (".env", "test.key"):
        (project.root / name).unlink()
    project.snapshot()

    root = str(project.root)
    assert lost_to_git(root, next(step_journal.newest_first(root))) == [".env"]
