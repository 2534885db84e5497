"""A clone or pull that stops part way keeps what it has fetched."""

import os
import signal

import pytest

import cas
from cas.reconcile import recovery
from cas.remote import content

from .places import assert_alike, put


@pytest.fixture
def six_new(pair, monkeypatch):
    monkeypatch.setattr(content, "LOOSE_FROM_BYTES", 100)
    monkeypatch.setattr("cas.remote.transfers.AT_ONCE", 1)
    for number in range(6):
        put(pair[0], f"film-{number}", os.urandom(200))
    pair[0].push()
    return pair


def stop_after_four(act, killed):
    """Run `act` in a child, whose fifth download of a large object fails or kills it."""
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (-9 if killed else 3)
        return
    read, large = content.read_group, []

    def read_group(backend, group):
        large.extend(digest for digest, place in group if place.size == 200)
        if len(large) > 4:
            if killed:
                os.kill(os.getpid(), signal.SIGKILL)
            raise cas.Failed("the line dropped")
        return read(backend, group)

    content.read_group = read_group
    try:
        act()
    except cas.Failed:
        os._exit(3)
    finally:
        os._exit(0)


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_pull_fetches_only_the_rest(six_new, killed):
    ours, theirs = six_new
    stop_after_four(theirs.pull, killed)
    assert theirs.verify(strict=True).ok
    assert theirs.pull().objects == 2
    assert_alike(ours, theirs)
    assert not list(theirs.root.glob(".ralph-cas/tmp/fetched"))


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_clone_fetches_the_rest_and_what_was_damaged(six_new, folder, tmp_path, killed):
    fresh = cas.Project(tmp_path / "fresh")
    stop_after_four(lambda: fresh.clone(folder.url), killed)
    assert "journals are gone" not in str(fresh.verify().problems)
    kept = [e for e in fresh.root.rglob("fetched/*") if e.stat().st_size == 200]
    kept[0].unlink()
    kept[0].write_bytes(bytes(200))
    assert fresh.clone(folder.url).bytes // 200 == 3
    assert_alike(six_new[0], fresh)


def test_a_clone_killed_just_before_its_journal_says_how_to_go_on(pair, folder, tmp_path):
    fresh = cas.Project(tmp_path / "fresh")
    if not (child := os.fork()):
        recovery.announce = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        try:
            fresh.clone(folder.url)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -9
    assert "a clone was stopped" in fresh.verify().problems[0].detail
    assert fresh.clone(folder.url).objects == 0
