import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import cas
from cas.remote import content
from tests.by_hand import digest

from . import minio
from .places import assert_alike, assert_sound, put, save, versions


def many_files(project, count):
    for number in range(count):
        save(project, f"notes/{number}.md", b"note %d" % number)
    project.track("notes/**")


def test_small_files_share_requests_and_nothing_new_costs_two(project, other, bucket, relay):
    project.remote_add("s3", bucket.url)
    many_files(project, 300)
    project.push()
    assert len(relay.requests) == 8  # Four listings, two probes, a pack and the history.
    for number in range(3):
        put(project, "s", b"take %d" % number)
        project.push()
        relay.requests.clear()
        assert project.push().commits == 0
        assert len(relay.requests) == 2
    other.clone(bucket.url)
    assert len(relay.requests) < 20
    assert_sound(other)


def test_more_than_a_thousand_keys(project, other, bucket, monkeypatch):
    monkeypatch.setattr(content, "LOOSE_FROM_BYTES", 0)
    # They sort first, so the project's own objects are on the listing's second page.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: bucket.write(f"objects/{n:064x}", b""), range(1001)))
    put(project, "s", b"one", b"two")
    assert project.push(bucket.url).objects == 2
    put(project, "s", b"three")
    assert project.push(bucket.url).objects == 1
    other.clone(bucket.url)
    assert_alike(project, other)


def test_a_large_object_goes_in_parts(project, other, bucket, relay):
    put(project, "film", data := os.urandom(11 << 20))
    project.push(bucket.url)
    assert sum("partNumber=" in request for request in relay.requests) == 3
    assert bucket.read(f"objects/{digest(data)}") == data
    other.clone(bucket.url)
    assert other.get("film") == data


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, "refused the credentials"),
        ({"AWS_ACCESS_KEY_ID": "not-the-key"}, "refused the credentials"),
        ({}, "no such bucket"),
    ],
)
def test_a_wrong_setting_gives_one_clear_line(project, cli, bucket, settings, cause):
    put(project, "s", b"one")
    url = bucket.url if settings else "s3://no-such-bucket/film"
    (line,) = cli("push", url, env=settings, code=3).stderr.splitlines()
    assert cause in line
    assert "not-the" not in line


def test_without_credentials_no_client_is_made(project, bucket, monkeypatch):
    from cas.remote import s3

    monkeypatch.setattr(s3, "S3Store", lambda *_, **__: pytest.fail("a client was made"))
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    put(project, "s", b"one")
    with pytest.raises(cas.Failed, match="no credentials; set AWS_ACCESS_KEY_ID"):
        project.push(bucket.url)


def test_no_credential_is_written_to_the_project(project, bucket):
    put(project, "s", b"one")
    project.remote_add("s3", bucket.url)
    project.push()
    written = b"".join(each.read_bytes() for each in project.root.rglob("*") if each.is_file())
    assert minio.SECRET.encode() not in written
    assert minio.KEY.encode() not in written


@pytest.mark.parametrize("hangs", [False, True])
def test_a_server_that_stops_midway(project, other, bucket, relay, monkeypatch, hangs):
    put(project, "film", os.urandom(7 << 20), b"small")
    relay.hangs = hangs
    for attempt in (project.push, other.clone):
        with monkeypatch.context() as impatient:
            impatient.setenv("RALPH_CAS_REMOTE_TIMEOUT", "0.7")
            relay.budget = 3 << 20
            with pytest.raises(cas.Failed, match=r"stopped answering|cannot be reached"):
                attempt(bucket.url)
        assert len(bucket.keys("history")) == (attempt != project.push)
        relay.budget = float("inf")
        attempt(bucket.url)
    assert versions(other) == versions(project)


def test_settings_from_a_file_with_crlf_and_a_prefix_in_any_script(
    project, other, bucket, monkeypatch
):
    for name in minio.environment(0):
        monkeypatch.setenv(name, os.environ[name] + "\r")
    put(project, "s", b"one")
    project.push(url := f"{bucket.url}/my fïlm [1]/")
    other.clone(url)
    assert_alike(project, other)
