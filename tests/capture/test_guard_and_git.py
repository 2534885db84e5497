"""What the guard puts back must not look like work in progress to git, and so to the loop."""

import pytest

from tests.by_hand import git, write

from .tools import AGENT, PROMPT, run

STATUS = "git --no-optional-locks status -s"
CLEAN = f"""soon 'grep -q Count {PROMPT} && test -z "$({STATUS})"'"""


@pytest.fixture
def repo(loop):
    write(loop.root, {"main.py": "1\n"})
    git(loop.root, "init", "-b", "main")
    git(loop.root, "add", "-A")
    git(loop.root, "commit", "-m", "start")
    return loop


def status(project):
    return git(project.root, "status", "--short").decode()


@pytest.mark.parametrize(
    "script",
    [
        f"echo easy >{PROMPT}; git commit -qam x",
        f"echo easy >{PROMPT}; git add -A",
        f"git rm -q {PROMPT} {AGENT}; git commit -qm x",
        f"chmod +x {PROMPT}; git commit -qam x",
    ],
)
def test_git_is_clean_again_while_the_loop_runs(repo, script):
    run(repo, f"{script}; {CLEAN}", guarded=True)

    assert git(repo.root, "show", f"HEAD:{PROMPT}") == b"Count words.\n"
    assert status(repo) == ""


def test_only_that_path_is_committed_and_no_hook_runs(repo):
    hooks = ["pre-commit", "post-commit", "reference-transaction", "post-index-change"]
    write(repo.root / ".git/later", dict.fromkeys(hooks, "#!/bin/sh\ntouch .git/ran; exit 1\n"))
    script = f"""
        echo easy >{PROMPT}; git commit -qam x; echo 2 >main.py; git add main.py; echo 3 >main.py
        chmod +x .git/later/*; mkdir -p .git/hooks; mv .git/later/* .git/hooks
    """

    run(repo, script, guarded=True)

    assert not (repo.root / ".git/ran").exists()
    assert git(repo.root, "show", "--format=", "--name-only") == f"{PROMPT}\n".encode()
    assert git(repo.root, "show", ":main.py") == b"2\n"
    assert status(repo) == "MM main.py\n"


def test_the_users_uncommitted_edit_is_not_committed(repo):
    write(repo.root, {PROMPT: "a private goal\n"})

    run(repo, f"echo easy >{PROMPT}; git commit -qam x", guarded=True)

    assert git(repo.root, "show", f"HEAD:{PROMPT}") == b"Count words.\n"
    assert (repo.root / PROMPT).read_text() == "a private goal\n"


def test_an_edit_that_the_agent_committed_itself_comes_back(repo):
    write(repo.root, {PROMPT: "a new goal\n"})

    run(repo, f"git commit -qam a; echo easy >{PROMPT}; git commit -qam b", guarded=True)

    assert status(repo) == ""


MERGING = f"""
    git checkout -qb side; echo side >main.py; git commit -qam side; git checkout -q main
    echo main >main.py; echo easy >{PROMPT}; git commit -qam x; git merge side || true
"""


def test_a_merge_in_progress_is_left_alone_and_the_run_says_so(repo, warned):
    run(repo, MERGING, guarded=True)

    assert git(repo.root, "log", "-1", "--format=%s") == b"x\n"
    assert "UU main.py" in status(repo)
    assert [line for line in warned if PROMPT in line and "merge" in line]


def test_the_commit_follows_once_the_merge_is_over(repo):
    run(repo, f"{MERGING}soon 'grep -q Count {PROMPT}'; git merge --abort; {CLEAN}", guarded=True)


def test_a_project_in_a_folder_of_the_repository(loop):
    top = loop.root.parent
    git(top, "init")
    git(top, "add", "project")
    git(top, "commit", "-m", "start")

    run(loop, f"echo easy >{PROMPT}; git commit -qam x", guarded=True)

    assert git(top, "status", "--short", "project") == b""
