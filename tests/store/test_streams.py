"""Streams that take or give only part, standard streams that fail, and too little memory."""

import io
import os
import shlex
import subprocess
import sys
import threading

import pytest

import cas
from cas.store import disk
from tests.conftest import COMMAND

BIG = bytes(range(256)) * 1600
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and ulimit -v")


@pytest.fixture
def shell(project):
    """Run a shell line in the project, where `cas` is the command."""
    project.put(BIG, "big.wav")
    (project.root / "f").write_text("new")

    def run(line, **options):
        # Under a limit on file size, Python would leave its own cached bytecode cut short.
        script = f'cas() {{ PYTHONDONTWRITEBYTECODE=1 {shlex.join(COMMAND)} "$@"; }}; {line}'
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        done = subprocess.run(
            ["bash", "-c", script], cwd=project.root, stderr=subprocess.PIPE, timeout=100, **options
        )
        assert b"Traceback" not in done.stderr and b"Exception ignored" not in done.stderr
        return done.returncode, done.stderr.decode()

    return run


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("command", ["get big", "log --schema generation", "--help"])
def test_output_that_is_cut_short_fails(shell, command, unbuffered):
    # The limit is 1,024 bytes, so even a short output crosses it.
    code, said = shell(
        "head -c 1000 /dev/zero >../out; ulimit -f 1; "
        f"PYTHONUNBUFFERED={unbuffered} cas {command} >>../out"
    )
    assert code == 3 and "standard output: File too large" in said


class Trickle(io.RawIOBase):
    def __init__(self, most):
        self.most, self.taken = most, bytearray()

    def write(self, data):
        self.taken += data[: self.most]
        return min(len(data), self.most)


def test_export_finishes_each_short_write(project):
    project.put(BIG, "big.wav")
    assert project.export("big", out := Trickle(5000)).size == len(BIG)
    assert out.taken == BIG
    with pytest.raises(cas.Failed):
        project.export("big", Trickle(0))


def test_export_takes_a_writer_that_returns_no_count(project):
    project.put(BIG, "big.wav")
    parts = []
    project.export("big", type("Writer", (), {"write": staticmethod(parts.append)})())
    assert b"".join(parts) == BIG


@pytest.mark.parametrize("how", ["raw", "buffered", "command"])
def test_a_non_blocking_pipe_gets_every_byte(project, shell, how):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    parts = []
    reader = threading.Thread(target=lambda: parts.extend(iter(lambda: os.read(reading, 64), b"")))
    reader.start()
    with open(writing, "wb", buffering=0 if how == "raw" else -1) as out:
        if how == "command":
            assert shell("cas get big", stdout=out) == (0, "")
        else:
            project.export("big", out)
    reader.join()
    os.close(reading)
    assert b"".join(parts) == BIG


def test_export_to_a_closed_pipe_is_an_error_of_the_family(project, closed_pipe):
    project.put(b"take", "s.wav")
    with open(closed_pipe, "wb", 0, closefd=False) as out, pytest.raises(cas.Failed, match="pipe"):
        project.export("s", out)


def test_put_waits_for_a_stream_that_has_nothing_yet(project):
    answers = iter([None, b"first ", None, None, b"second", b""])
    project.put(type("Slow", (io.RawIOBase,), {"read": lambda *_: next(answers)})(), "s.txt")
    assert project.get("s") == b"first second"


@pytest.mark.parametrize("command", ["put - --slot s.txt", "log user-prompt -"])
def test_a_non_blocking_standard_input_is_read_to_its_end(project, shell, command):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    data = b'{"text": "%s"}' % (b"x" * 200_000)

    def feed():
        for at in range(0, len(data), 2):
            os.write(writing, data[at : at + 2])
        os.close(writing)

    threading.Thread(target=feed, daemon=True).start()
    assert shell(f"cas {command}", stdin=reading) == (0, "")
    os.close(reading)
    if command.startswith("put"):
        assert project.get("s") == data
    else:
        assert b"x" * 200_000 in (project.root / "logs/user-prompts.jsonl").read_bytes()


def test_a_file_system_that_gives_short_reads_is_read_to_the_end(project, source, monkeypatch):
    path, pread, read = source("clip.wav", BIG), os.pread, os.read
    with monkeypatch.context() as patch:
        patch.setattr(os, "pread", lambda file, count, at: pread(file, min(count, 999), at))
        patch.setattr(os, "read", lambda file, count: read(file, min(count, 999)))
        project.put(path)
        project.export("clip", out := io.BytesIO())
        project.put(BIG[:5000], "small.wav")
        assert project.verify(strict=True).ok
    assert out.getvalue() == BIG


@linux_only
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full", "--json >/dev/full"])
def test_lost_output_after_a_commit_says_that_the_change_stands(project, shell, redirection):
    code, said = shell(f"cas put f {redirection}")
    assert code == 3 and said.count("\n") == 1
    assert "standard output" in said and "do not repeat" in said and "try again" not in said
    assert project.get("f") == b"new" and project.verify().ok


def test_a_closed_pipe_is_quiet_unless_something_was_recorded(shell, closed_pipe):
    for command in ("get big", "ls", "timeline", "--help"):
        assert shell(f"cas {command}", stdout=closed_pipe) == (141, "")
    code, said = shell("cas put f", stdout=closed_pipe)
    assert code == 141 and "do not repeat" in said


@pytest.mark.parametrize("command", ["put - --slot s.txt", "log user-prompt -"])
def test_a_closed_standard_input_is_not_taken_for_an_empty_one(project, shell, command):
    code, said = shell(f"cas {command} <&-")
    assert code == 3 and "standard input: it is closed" in said
    assert [item.name for item in project.ls()] == ["big"]


@linux_only
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_lost_warning_changes_neither_the_work_nor_the_exit_code(project, shell, redirection):
    project.put(b"second", "big")
    project.tag("big@v1", "best")
    assert shell(f"cas tag big@v2 best {redirection}")[0] == 0
    assert project.get("big@best") == b"second"
    assert shell(f"cas get absent {redirection}")[0] == 1
    assert shell(f"cas get {redirection}")[0] == 2


def test_run_passes_on_closed_streams_and_its_commands_exit_code(shell):
    assert shell("cas run --json -- sh -c 'echo || exit 7' <&- >&-")[0] == 7


def test_no_file_of_the_store_takes_the_number_of_a_closed_stream(project):
    program = """
import cas, contextlib, io, os
class Chatty(io.BytesIO):
    def read(self, size):
        for number in range(3):
            with contextlib.suppress(OSError):
                os.write(number, b"chatter")
        return super().read(size)
project = cas.open()
os.closerange(0, 3)
project.put(Chatty(b"take"), "s.txt")
"""
    subprocess.run([sys.executable, "-c", program], cwd=project.root, check=True)
    assert project.verify(strict=True).ok


@linux_only
@pytest.mark.parametrize(("megabytes", "code"), [(150, 1), (500, 3)])
def test_a_huge_line_is_diagnosed_or_runs_out_of_memory_plainly(project, shell, megabytes, code):
    project.log("user-prompt", {"text": "hello"})
    with open(project.root / "logs/user-prompts.jsonl", "wb") as log:
        log.seek(megabytes * 1_000_000)  # A hole, which takes no disk.
        log.write(b"x\n")
    got, said = shell("ulimit -v 400000; cas verify >../out")
    assert got == code and "try again" not in said
    if code == 1:
        assert "log-edited" in (project.root.parent / "out").read_text()
    else:
        assert "not enough memory" in said


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread")])
def test_running_out_of_memory_is_an_error_of_the_family(project, error):
    def progress(*_):
        raise error

    with pytest.raises(cas.Failed, match="not enough memory"):
        project.put(b"take", "s.txt", progress=progress)


def test_running_out_of_memory_after_the_commit_says_not_to_repeat_it(project, monkeypatch):
    project.put(b"first", "s.txt")
    rename = disk.rename

    def fail_at_the_manifest(source, target):
        if target.endswith("asset-manifest.json"):
            raise MemoryError
        rename(source, target)

    monkeypatch.setattr(disk, "rename", fail_at_the_manifest)
    with pytest.raises(cas.Unfinished, match=r"not enough memory.*do not repeat"):
        project.put(b"second", "s")
    assert project.get("s") == b"second"
