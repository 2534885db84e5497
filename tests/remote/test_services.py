"""MinIO, made by the relay to behave as other services do, and settings as people leave them."""

import os
import re

import pytest

import cas

from . import minio
from .places import assert_alike, put
from .relay import refusal


def ignoring_conditions(server):
    """Google Cloud Storage overwrites. The header is signed, so the old object goes instead."""

    def intercept(request):
        if request.method == "PUT" and request.header("if-none-match"):
            minio.client(server.port).delete(request.path.removeprefix(f"/{minio.BUCKET}/"))

    return intercept


def refusing_conditions(server):
    """Backblaze B2."""
    return lambda request: request.header("if-none-match") and refusal(501, "NotImplemented")


@pytest.mark.parametrize("service", [ignoring_conditions, refusing_conditions])
def test_a_service_without_conditional_writes_is_refused_before_any_upload(
    project, other, cli, server, bucket, relay, service
):
    put(project, "s", b"one")
    project.push(bucket.url)
    held = [bucket.keys(folder) for folder in ("history", "packs", "objects")]
    put(project, "film", b"small", os.urandom(1 << 20))
    relay.intercept = service(server)
    for url in (bucket.url, f"{bucket.url}/new"):
        (line,) = cli("push", url, code=3).stderr.splitlines()
        assert "If-None-Match" in line and "two pushes" in line
    assert [bucket.keys(folder) for folder in ("history", "packs", "objects")] == held
    assert len(bucket.keys("new")) <= 1
    other.clone(bucket.url)
    assert other.get("s") == b"one"


def test_conditional_writes_that_a_variable_turns_off(project, other, bucket, monkeypatch):
    put(project, "s", b"one")
    project.push(bucket.url)
    put(project, "s", b"two")
    monkeypatch.setenv("AWS_CONDITIONAL_PUT", "disabled")
    with pytest.raises(cas.Failed, match="unset AWS_CONDITIONAL_PUT"):
        project.push(bucket.url)
    assert len(bucket.keys("packs")) == 1
    other.clone(bucket.url)


@pytest.mark.parametrize(
    "settings",
    [
        {"AWS_ENDPOINT_URL_S3": ""},
        {"AWS_ENDPOINT_URL_S3": "\r"},
        {"AWS_ENDPOINT_URL_S3": "{endpoint}\r"},
        {"AWS_REGION": "", "AWS_SESSION_TOKEN": "\r", "AWS_CONDITIONAL_PUT": ""},
        {"AWS_REGION": "\r", "AWS_DEFAULT_REGION": "\r", "RALPH_CAS_REMOTE_TIMEOUT": ""},
        {"AWS_CONDITIONAL_PUT": "etag\r", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "false\r"},
        {"AWS_ALLOW_HTTP": "true\r", "AWS_UNSIGNED_PAYLOAD": "", "AWS_PROFILE": "work\r"},
    ],
)
def test_a_blank_setting_counts_as_unset_and_a_cr_is_dropped(
    project, other, bucket, monkeypatch, settings
):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    for name, value in settings.items():
        monkeypatch.setenv(name, value.format(endpoint=endpoint))
    put(project, "s", b"one")
    project.push(bucket.url)
    other.clone(bucket.url)
    assert_alike(project, other)


@pytest.mark.parametrize("value", ["", "\r", "http://127.0.0.1:port", "http://[", "127.0.0.1:9000"])
def test_an_endpoint_that_names_no_service_is_refused(project, bucket, monkeypatch, value):
    monkeypatch.setattr("cas.remote.s3.S3Store", lambda *_, **__: pytest.fail("a client was made"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", value)
    put(project, "s", b"one")
    with pytest.raises(cas.Rejected, match="AWS_ENDPOINT_URL must look like"):
        project.push(bucket.url)


def test_a_wrong_clock_is_named(project, bucket, relay):
    def set_back(request):
        request.head = re.sub(r"(?i)(x-amz-date: )\d{4}", r"\g<1>2001", request.head)

    relay.intercept = set_back
    put(project, "s", b"one")
    with pytest.raises(cas.Failed, match="this machine's clock"):
        project.push(bucket.url)


@pytest.mark.parametrize("folder", ["objects", "packs", "history"])
def test_an_archived_object_is_named(project, other, bucket, relay, folder):
    put(project, "film", b"small", os.urandom(1 << 20))
    project.push(bucket.url)
    archived = refusal(403, "InvalidObjectState")
    relay.intercept = lambda request: f"/{folder}/" in request.path and archived
    with pytest.raises(cas.Failed, match=rf"/{bucket.keys(folder)[0]}: .*Glacier.*restore"):
        other.clone(bucket.url)


def test_another_refusal_is_given_in_the_words_of_the_service(project, bucket, relay):
    full = refusal(403, "QuotaExceeded", "The storage cap was reached")
    relay.intercept = lambda request: request.method == "PUT" and full
    put(project, "s", b"one")
    with pytest.raises(cas.Failed, match="QuotaExceeded: The storage cap was reached"):
        project.push(f"{bucket.url}/Timeout/NoSuchBucket")
