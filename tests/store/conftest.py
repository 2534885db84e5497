import pytest

from cas.store import disk

pytest.register_assert_rewrite("tests.store.looking")


@pytest.fixture(autouse=True)
def no_syncs(monkeypatch):
    """No power is lost in these tests, so syncs would only cost time."""
    monkeypatch.setattr(disk, "sync", lambda path: None)
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)
