import os
import shutil
import subprocess

import pytest

import cas
from cas.store.home import data_folder, private_folder


@pytest.fixture
def root(project):
    project.put(b"take", "scene.png")
    return str(project.root)


def test_the_data_folder_follows_the_environment(own_home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(own_home / "xdg"))
    assert data_folder() == str(own_home / "xdg/ralph-cas")
    monkeypatch.setenv("XDG_DATA_HOME", "relative")
    assert data_folder().startswith(f"{own_home}/")
    monkeypatch.setenv("RALPH_CAS_HOME", str(own_home / "other"))
    assert data_folder() == str(own_home / "other")


def test_the_private_folder_is_made_on_request_and_follows_a_move(root):
    assert private_folder(root) is None
    folder = private_folder(root, create=True)
    assert folder.startswith(data_folder())
    assert os.stat(folder).st_mode & 0o777 == 0o700
    os.rename(root, moved := f"{root}-moved")
    assert private_folder(moved) == private_folder(moved, create=True) == folder


@pytest.mark.parametrize("flags", ["-a", "-al"])
def test_a_copy_gets_its_own_even_if_the_original_has_moved_on(root, flags):
    folder = private_folder(root, create=True)
    subprocess.run(["cp", flags, root, copy := f"{root}-copy"], check=True)
    assert private_folder(copy) is None
    os.rename(root, moved := f"{root}-moved")
    assert private_folder(copy, create=True) not in (None, folder)
    assert private_folder(moved) == folder


def test_a_new_project_at_an_old_path_gets_its_own(root):
    folder = private_folder(root, create=True)
    shutil.rmtree(root)
    os.mkdir(root)
    cas.Project(root, warn=lambda text: None).put(b"new", "scene.png")
    assert private_folder(root, create=True) not in (None, folder)


def test_there_is_none_without_a_data_folder(root, source, monkeypatch):
    monkeypatch.setenv("RALPH_CAS_HOME", str(source("a-file", b"") / "data"))
    assert private_folder(root, create=True) is None
