"""Outages, drops and slow lines. The timeout is a second or two here, where users have a minute."""

import os
import time

import pytest

import cas
from cas.remote import auto
from cas.remote.auto import AutoPusher
from cas.store import disk

from .places import assert_alike, put
from .relay import LOSE_ANSWER, refusal

MIB = 1 << 20


def once(matches, answer):
    """An interception for the first request that matches."""
    left = [answer]
    return lambda request: left.pop() if left and matches(request) else None


@pytest.mark.parametrize("hangs", [False, True])
def test_a_clone_rides_out_an_outage_and_goes_on_from_where_it_was(
    project, other, bucket, relay, monkeypatch, hangs
):
    put(project, "film", os.urandom(8 * MIB))
    project.push(bucket.url)
    monkeypatch.setenv("RALPH_CAS_REMOTE_TIMEOUT", "2")
    relay.carried, relay.budget, relay.outage_s, relay.hangs = 0, 6 * MIB, 2.4, hangs
    other.clone(bucket.url)
    assert_alike(project, other)
    assert relay.carried < 9 * MIB


def test_a_push_rides_out_an_outage_and_keeps_the_parts_that_arrived(
    project, other, bucket, relay, monkeypatch
):
    put(project, "film", os.urandom(21 * MIB))
    monkeypatch.setenv("RALPH_CAS_REMOTE_TIMEOUT", "2")
    relay.budget, relay.outage_s = 18 * MIB, 2
    project.push(bucket.url)
    assert sum("partNumber=1&" in request for request in relay.requests) == 1
    other.clone(bucket.url)
    assert_alike(project, other)


@pytest.mark.parametrize(
    "answer",
    [LOSE_ANSWER, refusal(429, "TooManyRequests"), refusal(400, "RequestTimeout")],
    ids=["lost", "throttled", "timed out"],
)
def test_each_kind_of_request_may_fail_once(project, other, bucket, relay, answer):
    failed = set()

    def intercept(request):
        path, _, query = request.path.partition("?")
        kind = (request.method, path, query[:7])
        if kind not in failed:
            failed.add(kind)
            return answer
        return None

    put(project, "film", b"small", os.urandom(MIB))
    relay.intercept = intercept
    assert project.push(bucket.url).commits == 3
    failed.clear()
    other.clone(bucket.url)
    assert_alike(project, other)


def test_an_upload_in_parts_whose_last_answer_was_lost(project, other, bucket, relay):
    put(project, "film", os.urandom(6 * MIB))
    relay.intercept = once(lambda r: r.method == "POST" and "uploadId" in r.path, LOSE_ANSWER)
    project.push(bucket.url)
    other.clone(bucket.url)
    assert_alike(project, other)


def test_a_slow_upload_outlasts_the_timeout_and_the_end_of_a_run(
    project, other, bucket, relay, warned, monkeypatch
):
    put(project, "film", os.urandom(4 * MIB))
    project.remote_add("s3", bucket.url, auto=True)
    monkeypatch.setenv("RALPH_CAS_REMOTE_TIMEOUT", "2")
    monkeypatch.setattr(auto, "STALL_S", 2)
    relay.bytes_per_s = MIB
    AutoPusher(project._store).close()
    assert warned == []
    assert relay.carried < 5 * MIB
    relay.bytes_per_s = float("inf")
    other.clone(bucket.url)
    assert_alike(project, other)


def test_a_slow_share_outlasts_the_end_of_a_run(project, other, folder, warned, monkeypatch):
    put(project, "s", b"one")
    project.remote_add("share", folder.url, auto=True)
    link = disk.link
    with monkeypatch.context() as slow:
        slow.setattr(auto, "STALL_S", 1.5)
        slow.setattr(disk, "link", lambda *paths: time.sleep(2.5) or link(*paths))
        AutoPusher(project._store).close()
    assert warned == []
    other.clone(folder.url)
    assert_alike(project, other)


def test_progress_counts_no_byte_that_was_not_sent(project, bucket, relay):
    from cas.remote.push import push

    put(project, "film", os.urandom(2 * MIB), os.urandom(16 * MIB))
    seen = []
    push(project._store, bucket.url, progress=lambda done, _: seen.append((done, relay.carried)))
    assert all(done <= carried for done, carried in seen)
    assert max(seen)[0] == 18 * MIB


def test_a_service_that_takes_no_upload_is_given_up_and_the_rerun_sends_the_rest(
    project, bucket, relay, monkeypatch
):
    put(project, "film", os.urandom(MIB), os.urandom(2 * MIB))
    broken = refusal(500, "InternalError")
    relay.intercept = lambda r: r.header("content-length") == str(MIB) and broken
    with monkeypatch.context() as impatient:
        impatient.setenv("RALPH_CAS_REMOTE_TIMEOUT", "0.8")
        with pytest.raises(cas.Failed, match=r"answered InternalError|stopped answering"):
            project.push(bucket.url)
    relay.intercept, relay.carried = lambda request: None, 0
    assert project.push(bucket.url).bytes == MIB
    assert relay.carried < 1.1 * MIB
