"""Credentials stay out of the command line that a run records."""

import os

import pytest

from cas.capture.command_line import for_the_record

from .tools import (
    journal,
    write,
)


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "hunter2"],
        ["--token=hunter2"],
        ["FAL_KEY=hunter2", "ralphy"],
        ["-H", "Authorization: Bearer hunter2"],
        ["-u", "me:hunter2"],
        ["https://me:hunter2@example.com/?sig=hunter2"],
        ["-c", "export DB_PASSWORD='a hunter2'; train --secret hunter2x"],
        ["-c", "curl -H 'X-Api-Key: hunter2' example.com"],
        ["-d", '{"api_key": "hunter2"}'],
        ["sk-hunter2aaaaaaaaaaaaaaaaaaaa"],
        ["hunter2-from-env"],
    ],
)
def test_credentials_stay_out_of_the_record(words, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-from-env")

    assert "hunter2" not in str(for_the_record(["tool", *words]))


def test_an_ordinary_command_is_recorded_as_typed():
    words = ["ralphy", "--slot", "scene-01-background", "--max-tokens", "4096", "the key light"]

    assert for_the_record(words) == words


def test_the_command_gets_what_the_journal_does_not(loop):
    script = 'test "$2" = "$(cat expected)"'
    write(loop.root, {"expected": "hunter2"})

    done = loop.run(["sh", "-c", script, "sh", "--password", "hunter2", os.fsdecode(b"\xff")])

    assert done.exit_code == 0
    assert b"hunter2" not in journal(loop)


@pytest.mark.parametrize(
    "name", ["DB_PASS", "SSHPASS", "MYSQL_PWD", "Pwd", "DB_PW", "GPG_PASSPHRASE", "PASSWORD_PROD"]
)
def test_passwords_are_masked_under_their_short_names(name):
    assert for_the_record(["sh", "-c", f"export {name}=SECRET13"])[2] == f"export {name}=[redacted]"


def test_look_alikes_of_passwords_stay(monkeypatch):
    monkeypatch.setenv("PWD", "/home/a/project")
    command = ["/home/a/project/mix", "-af", "lowpass=3000", "--bypass", "cache"]

    assert for_the_record(command) == command
