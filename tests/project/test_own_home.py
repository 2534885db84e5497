import os
import subprocess
from pathlib import Path

import pytest

from tests.by_hand import git


@pytest.fixture(scope="module")
def home_seen_by_a_shared_fixture():
    return Path.home()


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_and_its_children_have_a_fresh_home(turn, tmp_path, monkeypatch):
    monkeypatch.undo()
    shown = subprocess.check_output(["sh", "-c", 'echo ~; echo "$XDG_DATA_HOME"'], text=True)
    home, data = map(Path, shown.splitlines())
    assert home.parent == tmp_path.parent and data.is_relative_to(home)
    assert os.listdir(home) == [".gitconfig"]
    (home / "used").touch()
    assert git(tmp_path, "var", "GIT_AUTHOR_IDENT").startswith(b"Test <test@example.com>")


def test_a_shared_fixture_has_a_home_of_its_own(home_seen_by_a_shared_fixture, own_home):
    assert home_seen_by_a_shared_fixture.parent == own_home.parent
