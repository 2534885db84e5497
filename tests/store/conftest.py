import pytest

import cas

pytest.register_assert_rewrite("tests.store.looking")

from . import small_project  # noqa: E402


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = cas.Project(tmp_path_factory.mktemp("original"))
    small_project.build(project)
    assert project.verify(strict=True).ok
    return project.root


@pytest.fixture(autouse=True)
def unsynced(no_syncs):
    """No power is lost in any of these tests."""
