import pytest

import cas

from . import small_project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = cas.Project(tmp_path_factory.mktemp("original"))
    small_project.build(project)
    assert project.verify(strict=True).ok
    return project.root


@pytest.fixture(autouse=True)
def unsynced(no_syncs):
    """No power is lost in any of these tests."""
