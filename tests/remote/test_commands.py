import json

import pytest

import cas

from ..conftest import run_cli
from .places import put


def test_from_remote_add_to_a_join(project, other, cli, tmp_path):
    put(project, "s", b"one")
    cli("remote", "add", "backup", "../remote")
    assert "not pushed" in cli("remote", "ls").stdout
    assert json.loads(cli("push", "--json").stdout)["objects"] == 1
    assert "cloned" in run_cli(tmp_path, "clone", "remote", "other").stdout
    put(other, "s", b"theirs")
    other.push()
    put(project, "s", b"ours")
    assert "only on backup: 1 commit (s@v2)" in cli("pull", code=1).stderr
    assert "s@v2 is now s@v3" in cli("pull", "--join").stdout
    assert project.purge("s@v1").remotes == ["backup"]
    cli("remote", "rm", "backup")
    assert project.remotes() == []


@pytest.mark.parametrize(
    ("name", "url", "cause"),
    [
        ("a/b", "/somewhere", "cannot name a remote"),
        ("a", "", "a folder or s3"),
        ("a", "https://user:hunter2@example.com/x", "AWS_ENDPOINT_URL"),
        ("a", "s3://key:hunter2@bucket/x", "AWS_"),
        ("a", "s3://", "s3://bucket/prefix"),
        ("a", "s3://bucket/../x", "s3://bucket/prefix"),
        ("a", "me@server:film", "mount"),
        ("a", "backup", "inside the project"),
    ],
)
def test_a_bad_remote_is_refused(project, monkeypatch, name, url, cause):
    monkeypatch.chdir(project.root)
    with pytest.raises(cas.Rejected, match=cause) as refusal:
        project.remote_add(name, url)
    assert "hunter2" not in str(refusal.value)
    assert list(project.root.iterdir()) == []


def test_choosing_a_remote(project, tmp_path):
    put(project, "s", b"one")
    with pytest.raises(cas.NotFound, match="remote add"):
        project.push()
    for name in "ab":
        project.remote_add(name, tmp_path / name)
    with pytest.raises(cas.Rejected, match="a or b"):
        project.push()
    with pytest.raises(cas.NotFound, match="no remote is called 'c'"):
        project.push("c")
    with pytest.raises(cas.Rejected, match="already"):
        project.remote_add("a", tmp_path / "elsewhere")
    assert project.push("b").url == str(tmp_path / "b")
