import threading

from cas.remote import auto
from cas.remote.auto import AutoPusher
from cas.remote.folder import Folder
from cas.remote.remotes import Unpushed
from tests.by_hand import eventually

from .places import assert_alike, put, save


def test_it_pushes_as_it_goes_and_at_the_end(project, other, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(auto, "ANSWER_S", 60)
    project.remote_add("auto", folder.url, auto=True)
    project.remote_add("manual", tmp_path / "manual")
    pusher = AutoPusher(project._store)
    pusher.nudge()
    eventually(lambda: folder.keys("history"))
    put(project, "s", b"last")
    pusher.close()
    other.clone(folder.url)
    assert_alike(project, other)
    assert project.status().unpushed == [Unpushed("auto", 0, 0), Unpushed("manual", 4, 4)]


def test_a_remote_that_fails_is_one_warning(project, warned, tmp_path):
    save(project, "../a-file", b"")
    project.remote_add("auto", tmp_path / "a-file", auto=True)
    pusher = AutoPusher(project._store)
    pusher.nudge()
    pusher.close()
    (warning,) = warned
    assert "not pushed to auto" in warning


def test_a_remote_that_hangs_is_given_up(project, folder, warned, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(auto, "ANSWER_S", 0.1)
    monkeypatch.setattr(Folder, "sizes", lambda *_: released.wait() and {})
    project.remote_add("auto", folder.url, auto=True)
    pusher = AutoPusher(project._store)
    pusher.nudge()
    put(project, "s", b"writers do not wait")
    pusher.close()
    released.set()
    assert warned == ["not pushed to auto, and still safe here: it does not answer"]


def test_unpushed_counts_only_what_is_new(pair):
    ours, theirs = pair
    put(ours, "s", b"12345", b"s one")
    assert ours.status().unpushed == [Unpushed("origin", 2, 5)]
    ours.push()
    theirs.pull()
    assert ours.status().unpushed == theirs.status().unpushed == [Unpushed("origin", 0, 0)]


def test_run_pushes_at_its_end_and_outlives_a_silent_server(project, other, cli, bucket, relay):
    project.remote_add("s3", bucket.url, auto=True)
    command = ("run", "--", "sh", "-c")
    cli(*command, "mkdir assets && printf one > assets/s.png")
    other.clone(bucket.url)
    assert other.get("s") == b"one"
    relay.budget, relay.hangs = 0, True
    assert "not pushed to s3" in cli(*command, "printf two > assets/t.png; exit 7", code=7).stderr
    assert project.get("t") == b"two"
