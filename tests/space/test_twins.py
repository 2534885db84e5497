"""The module that hashes two equal copies in one pass. These tests go where it goes."""

import errno
import os
import time

import pytest
from blake3 import blake3

from cas.store import twins, workers
from cas.store.files import CHUNK_BYTES
from tests.conftest import failing


@pytest.fixture(params=["in step", "reading ahead"])
def either_way(request, monkeypatch):
    if request.param == "reading ahead":
        monkeypatch.setattr(workers, "SHARED_FROM_BYTES", 0)


def test_sound_copies_of_many_chunks_are_hashed_together(tmp_path, either_way):
    data = os.urandom(9 * CHUNK_BYTES + 5)
    paths = [tmp_path / "one", tmp_path / "other"]
    for path in paths:
        path.write_bytes(data)

    # A slow hash lets the reader get as far ahead as it can.
    digest = twins.hash_if_equal(*paths, len(data), lambda _: time.sleep(0.005))

    assert digest == blake3(data).hexdigest()


def test_a_failed_read_ahead_reaches_the_caller(tmp_path, either_way, monkeypatch):
    (path := tmp_path / "one").write_bytes(bytes(3 * CHUNK_BYTES))
    monkeypatch.setattr(os, "read", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        twins.hash_if_equal(path, path, 3 * CHUNK_BYTES, lambda _: None)
