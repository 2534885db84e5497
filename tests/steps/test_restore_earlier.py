"""Restoring a folder as it was at a step or a time, whatever has become of it since."""

import time

import pytest

import cas

from .test_undo import step


@pytest.fixture(params=["step", "at"])
def as_now(request, kept):
    """Gives the arguments with which `restore` selects the present moment."""

    def arguments():
        last = kept.history()[-1]
        time.sleep(0.02)  # A file's time may lag behind the clock.
        return {request.param: last.step if request.param == "step" else last.time}

    return arguments


def test_a_file_whose_last_version_is_purged_comes_back_in_the_earlier_one(kept, as_now):
    then = as_now()
    step(kept, "echo later > data/a.csv")
    step(kept, "rm -r data")
    kept.purge("data/a.csv@v2", yes=True)

    assert [each.path for each in kept.restore("data", **then)] == ["data/a.csv", "data/b/c.csv"]
    assert (kept.root / "data/a.csv").read_text() == "1"
    assert kept.verify(strict=True).ok


def test_a_file_that_is_purged_for_good_does_not_hold_up_the_rest(kept, as_now):
    then = as_now()
    step(kept, "rm -r data")
    kept.purge("data/a.csv@v1", yes=True)
    assert [each.path for each in kept.restore("data", **then)] == ["data/b/c.csv"]


def test_a_slot_that_was_removed_after_the_step_comes_back(kept):
    kept.put(b"take", "cover.png")
    then = kept.history()[-1].step
    kept.rm("cover")
    kept.restore(kept.root, step=then)
    assert (kept.root / "assets/cover.png").read_bytes() == b"take"


def test_a_file_that_has_taken_a_folders_name_is_said_to_be_in_the_way(kept, as_now):
    then = as_now()
    step(kept, "rm -r data; echo file > data")
    later = as_now()
    with pytest.raises(cas.Rejected, match=r"data is a file, in the way .*; move data away"):
        kept.restore("data", **then)
    assert [each.path for each in kept.restore("data", **later)] == ["data"]

    (kept.root / "data").rename(kept.root / "other")
    kept.restore("data", **then)

    assert (kept.root / "data/b/c.csv").read_text() == "2"
