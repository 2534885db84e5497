"""A run records its program's name, and none of its arguments."""

import os
import shutil

import pytest

from cas.model import operations
from cas.model.records import Noted
from cas.reconcile.writer import transaction
from cas.store.handle import Store
from tests.by_hand import write

from .tools import journal, notes


def test_no_argument_reaches_the_store_or_a_remote(loop, cli, tmp_path):
    cli("remote", "add", "backup", tmp_path / "backup")

    cli("run", "--", "true", "hunter2horse")
    cli("push")

    assert notes(loop, "run")[0]["command"] == ["true"]
    stored = [*(tmp_path / "backup").rglob("*"), *(loop.root / ".ralph-cas").rglob("*")]
    assert not [path for path in stored if path.is_file() and b"horse" in path.read_bytes()]


@pytest.mark.parametrize(
    ("first_word", "recorded"),
    [
        ("/bin/true", "true"),
        ("no-such-tool --password horse", "no-such-tool"),
        ("no-such-tool https://example.com/horse", "no-such-tool"),
        ("FAL_KEY=a/horse", "FAL_KEY"),
    ],
)
def test_arguments_that_were_typed_into_the_first_word_are_left_out(loop, first_word, recorded):
    assert loop.run([first_word, "horse"]).command == [recorded]
    assert b"horse" not in journal(loop)


def test_a_program_is_named_without_its_folder(loop, tmp_path):
    (tmp_path / "my tools").mkdir()
    program = shutil.copy("/bin/sh", tmp_path / "my tools" / os.fsdecode(b"sh\xff"))

    assert loop.run([os.fspath(program), "-c", ":"]).command == ["sh\\xff"]


def test_the_command_gets_what_the_journal_does_not(loop):
    script = 'test "$2" = "$(cat expected)"'
    write(loop.root, {"expected": "hunter2"})

    done = loop.run(["sh", "-c", script, "sh", "--password", "hunter2", os.fsdecode(b"\xff")])

    assert done.exit_code == 0
    assert b"hunter2" not in journal(loop)


def test_reports_leave_out_the_arguments_that_an_earlier_release_recorded(loop, cli, tmp_path):
    old = {"id": "a1", "command": ["/bin/tool", "horse"], "started": "2026-06-02T09:00:00.000Z"}
    with transaction(Store(str(loop.root), print), operations.RUN) as txn:
        txn.emit(Noted("run-start", old))
    cli("audit", "--html", tmp_path / "page.html")

    reports = [
        cli(name, *form).stdout for name in ("audit", "timeline") for form in ([], ["--json"])
    ]

    for report in [*reports, (tmp_path / "page.html").read_text()]:
        assert "tool" in report and "horse" not in report
