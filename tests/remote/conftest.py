import os
from importlib.util import find_spec

import pytest

import cas

from . import minio
from .places import BucketPlace, FolderPlace, put, save, say
from .relay import Relay


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch):
    """The settings of whoever runs the tests must never take them to a real service."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not find_spec("obstore"):
        pytest.skip("the s3 extra is not installed")
    if not minio.binary():
        pytest.skip("MinIO is neither on PATH nor named by RALPH_CAS_MINIO")
    with minio.running(tmp_path_factory.mktemp("minio")) as started:
        yield started


@pytest.fixture
def bucket(server, no_aws_settings, monkeypatch):
    for name, value in minio.environment(server.port).items():
        monkeypatch.setenv(name, value)
    return BucketPlace(server)


@pytest.fixture
def relay(server, bucket, monkeypatch):
    started = Relay(server.port)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{started.port}")
    monkeypatch.setenv("RALPH_CAS_REMOTE_TIMEOUT", "6")
    yield started
    started.close()


@pytest.fixture
def folder(tmp_path):
    return FolderPlace(tmp_path / "remote")


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def other(tmp_path, warned):
    """Where a clone goes."""
    return cas.Project(tmp_path / "other", warn=warned.append)


@pytest.fixture
def pair(project, other, folder):
    """Two copies of a small project, in step with a folder."""
    put(project, "s", b"s one", b"s two")
    say(project, "base")
    save(project, "notes/plan.md", b"plan one")
    project.track("notes/**")
    project.remote_add("origin", folder.url)
    project.push()
    other.clone(folder.url)
    return project, other
