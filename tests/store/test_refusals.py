"""Bad input gets a line that names the cause, the right exit code, and changes nothing."""

import io
import json
import os
import sys

import pytest
from ralph_cas_cli.main import main

import cas
from tests.by_hand import digest

from .looking import JOURNALS, overwrite, put_all, tree

NOT_UTF8 = os.fsdecode(b"caf\xe9.png")
ENTRY = '{"provider":"fal","endpoint":"e","kind":"image","input":{}}'

ANY_TIME = [
    (["put", "absent.png"], 1, "absent.png does not exist"),
    (["put", "a.png", "absent.png"], 1, "absent.png does not exist"),
    (["put", "pipe"], 1, "pipe"),
    (["put", "/dev/null"], 1, "device"),
    (["put", "loop"], 1, "cannot be read"),
    (["put", ""], 1, "does not exist"),
    (["put", NOT_UTF8], 1, "UTF-8"),
    (["put", "a.png", "--note", NOT_UTF8], 1, "UTF-8"),
    (["put", "a.png", "sub/a.jpg"], 1, "both be the slot a"),
    (["put", "a.png", "sub/A.png"], 1, "both be the slot"),
    (["put", "a.png", "sub/A.png", "--slot", "x"], 1, "both be the slot x"),
    (["put", "a.png", "--slot", ""], 1, "empty"),
    (["put", "a.png", "--slot", " "], 1, "blank"),
    (["put", "a.png", "--slot", "x/"], 1, "empty part"),
    (["put", "a.png", "--slot", "x.v2"], 1, ".vN"),
    (["put", "-", "--slot", "s.v1.raw", "--ext", ""], 1, ".vN"),
    (["put", "a.png", "--slot", "s@v1"], 1, "@vN"),
    (["put", "a.png", "--slot", "../x"], 1, "leaves the project"),
    (["put", "a.png", "--slot", "/x"], 1, "leaves the project"),
    (["put", "a.png", "--slot", "out/x"], 1, "symlink"),
    (["put", "a.png", "--slot", ".git/x"], 1, ".git"),
    (["put", "a.png", "--slot", "a\nb"], 1, "control character"),
    (["put", "a.png", "--slot", "x" * 248], 1, "too long"),
    (["put", "a.png", "--slot", "一" * 83], 1, "too long"),
    (["put", "a.png", "--slot", "x/" * 1200 + "x"], 1, "too long"),
    (["put", "a.png", "--slot", "plain/x"], 1, "assets/plain is a file"),
    (["put", "a.png", "--slot", "folder"], 1, "is a folder"),
    (["put", "nested/x.png", "x", "--ext", ""], 1, "a file and a folder"),
    (["put", "a.png", "--kind", " "], 1, "kind is empty"),
    (["put", "a.png", "--from", "nothing"], 1, "'nothing'"),
    (["put", "a.png", "--log", "{"], 1, "rejected"),
    (["put", "a.png", "--log", '{"kind":"image"}'], 1, "provider"),
    (["put", "a.png", "sub/A.png", "--log", ENTRY], 1, "one take"),
    (["put", "a.png", "--no-ref-consent", " "], 1, "text"),
    (["put", "-"], 1, "--slot"),
    (["put", "-", "--slot", "x", "--ext", "a/b"], 1, "not an extension"),
    (["put", "empty"], 1, "no file"),
    (["put", "."], 1, "the project itself"),
    (["put", "-", "a.png"], 2, "standard input"),
    (["put", "a.png", "--meta", "novalue"], 2, "KEY=VALUE"),
    (["put", "a.png", "--meta", "k=1", "--meta", "k=2"], 2, "twice"),
    (["put"], 2, "Missing argument"),
    (["verify", "--against", "xyz"], 1, "not a head"),
    (["repair", "--accept", "logs/x.jsonl"], 2, "--reason"),
]
WITHOUT_A_STORE = [
    ([*command], 1, "no store")
    for command in (["ls"], ["get", "s"], ["promote", "s", "v1"], ["tag", "s", "t"], ["repair"])
] + [(["repair", "--dry-run"], 1, "no store")]
WITH_A_STORE = [
    (["put", "s.wav"], 1, "holds image"),
    (["put", "a.png", "--slot", "S"], 1, "slot s only by case"),
    (["put", "a.png", "--slot", "cafe\u0301"], 1, "Unicode form"),
    (["put", "a.png", "--slot", "s.png/x"], 1, "assets/s.png is a file"),
    (["put", "-", "--slot", "s.png", "--ext", ""], 1, "belongs to the slot s"),
    (["put", "asset-manifest.json", "--move"], 1, "belongs to the store"),
    (["promote", "s", "v9"], 1, "it has v1 to v2"),
    (["promote", "s", "v0"], 1, "no version"),
    (["promote", "s", "v" + "9" * 5000], 1, "no version"),
    (["promote", "nothing", "v1"], 1, "'nothing'"),
    (["get", "s@v9"], 1, "no version"),
    (["get", "s@"], 1, "no version"),
    (["get", ""], 1, "no slot"),
    (["get", NOT_UTF8], 1, "no slot"),
    (["get", "0" * 64], 1, "no slot"),
    (["get", "s", "-o", "a.png"], 1, "not stored"),
    (["get", "s", "-o", ""], 1, "empty"),
    (["get", "s", "--json"], 2, "-o"),
    (["tag", "s", "v3"], 1, "cannot be a tag"),
    (["tag", "s", "none", "--delete"], 1, "no tag"),
    (["purge", "s", "--yes"], 1, "current"),
    (["repair", "--accept", "logs/x.jsonl", "--reason", "r"], 1, "not a sealed log"),
]


@pytest.fixture
def command(project, tmp_path, monkeypatch, capsys):
    """The command line, in this process, among files that are good and bad to put."""
    monkeypatch.chdir(project.root)
    names = ["a.png", "s.wav", "sub/a.jpg", "sub/A.png", NOT_UTF8, "assets/plain"]
    for name in [*names, "nested/x.png", "x/y"]:
        overwrite(project.root / name, b"content")
    for name in ("empty", "assets/folder.png", "../outside"):
        os.mkdir(name)
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    os.symlink(tmp_path / "outside", "assets/out")

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["ralph-cas", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"piped")))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def assert_refused(command, folder, arguments, code, cause):
    def everything():
        return tree(folder), [p for p in sorted(folder.rglob("*")) if "/cache" not in str(p)]

    before = everything()
    exit_code, out, err = command(arguments)
    assert (exit_code, out) == (code, ""), err
    assert cause in err and len(err.splitlines()) <= 4
    assert everything() == before


def short(case):
    return ascii(" ".join(case[0]))[1:-1][:50]


@pytest.mark.parametrize("case", ANY_TIME + WITHOUT_A_STORE, ids=short)
def test_a_refused_first_command_leaves_no_store(command, project, case):
    assert_refused(command, project.root, *case)


@pytest.mark.parametrize("case", ANY_TIME + WITH_A_STORE, ids=short)
def test_a_refusal_changes_nothing(command, project, tmp_path, case):
    put_all(project, b"A", b"B")
    put_all(project, b"C", slot="caf\u00e9")
    assert_refused(command, project.root, *case)
    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize("arguments", ["put a.png", "verify", "repair", "ls", "get s", "snapshot"])
def test_a_store_of_a_newer_format_is_refused(command, project, arguments):
    put_all(project, b"A")
    first = json.loads((project.root / JOURNALS[0]).read_bytes().splitlines()[0])["body"]
    first["events"][0]["format"] = 99
    body = json.dumps(first, separators=(",", ":")).encode()
    line = b'{"hash":"%b","body":%b}\n' % (digest(body).encode(), body)
    for name in JOURNALS:
        overwrite(project.root / name, line)
    assert_refused(command, project.root, arguments.split(), 1, "upgrade")


def test_an_unreadable_source_is_named(command, project, monkeypatch):
    real = os.open

    def as_another_user(path, *rest):
        if str(path).endswith("/a.png"):
            raise PermissionError(13, "Permission denied", path)
        return real(path, *rest)

    monkeypatch.setattr(os, "open", as_another_user)
    assert_refused(command, project.root, ["put", "a.png"], 1, "a.png cannot be read")


def test_the_json_of_put_and_verify(command, project):
    assert json.loads(command(["verify", "--json"])[1])["ok"] is False
    (stored,) = json.loads(command(["put", "-", "--slot", "s.png", "--json"])[1])
    assert list(stored) == ["slot", "version", "blake3", "size", "file"]
    assert (stored["slot"], stored["size"], stored["file"]) == ("s", 5, "assets/s.png")
    assert [command(["verify", *flag])[0] for flag in ([], ["--strict"])] == [0, 1]

    overwrite(project.root / "assets/s.png", b"other")
    code, out, _ = command(["verify", "--json"])
    verdict = json.loads(out)
    assert code == 1 and list(verdict) == ["ok", "head", "checked", "problems", "notes"]
    assert list(verdict["problems"][0]) == ["kind", "path", "detail", "fix"]
    assert "content was not read" in command(["verify", "--quick"])[1]
    assert command(["repair"])[0] == 0 and "assets/s.png" in command(["ls", "--rescued"])[1]
    assert command(["get", "s"]) == (0, "piped", "")


def test_a_folder_in_the_place_of_a_file_is_named_and_not_left_open(project):
    project.put(b"take", "scene.png")
    config = project.root / ".ralph-cas/config.toml"
    config.unlink()
    config.mkdir()
    open_before = len(os.listdir("/dev/fd"))
    with pytest.raises(cas.Failed, match=r"config\.toml: Is a directory"):
        project.snapshot()
    assert len(os.listdir("/dev/fd")) == open_before
