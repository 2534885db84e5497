"""Credentials stay out of the command line that a run records."""

import base64
import os
import uuid

import pytest
from blake3 import blake3

from cas.capture import command_line
from cas.capture.command_line import for_the_record
from tests.by_hand import write

from .tools import journal, notes


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "hunter2"],
        ["--token=hunter2"],
        ["--token", "-hunter2"],
        ["FAL_KEY=hunter2", "ralphy"],
        ["-H", "Authorization: Bearer hunter2"],
        ["-u", "me:hunter2"],
        ["https://me:hunter2@example.com/?sig=hunter2"],
        ["-c", "export DB_PASSWORD='a hunter2'; train --secret hunter2x"],
        ["-c", "curl -H 'X-Api-Key: hunter2' example.com"],
        ["-d", '{"api_key": "hunter2"}'],
        ["sk-hunter2aaaaaaaaaaaaaaaaaaaa"],
        ["hunter2-from-env"],
        ["--password=correct horse; hunter2"],
        ["DB_PASSWORD=a&hunter2", "ralphy"],
        ["-H", "Cookie: theme=dark; id=hunter2"],
        ["Bearer hunter2hunter"],
        ["API_KEY_PROD=hunter2"],
        ["me:hunter2@example.com"],
        ["postgres://me:a/hunter2@example.com/db"],
        ["mysql", "-u", "me", "-phunter2", "db"],
        ["-c", "sshpass -p 'a hunter2' ssh example.com"],
        ["docker", "login", "-u", "me", "-p", "a hunter2"],
        ["redis-cli", "-a", "hunter2"],
        ["aws", "configure", "set", "aws_secret_access_key", "hunter2"],
        ["-c", "git config --global github.token hunter2"],
        ["glpat-hunter2aaaaaaaaaaaaa"],
        ["-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----"],
    ],
)
def test_credentials_stay_out_of_the_record(words, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-from-env")

    assert "hunter2" not in str(for_the_record(["tool", *words]))


KEY_FORMATS = {
    "hex": lambda data: data.hex()[:32],
    "id and hex": lambda data: f"{uuid.UUID(bytes=data[:16])}:{data[16:].hex()}",
    "base32": lambda data: base64.b32encode(data[:25]).decode(),
    "base64": lambda data: base64.b64encode(data[:30]).decode(),
    "base64 for URLs": lambda data: base64.urlsafe_b64encode(data[:30]).decode(),
}


@pytest.mark.parametrize("around", ["{}", "tool login {} && go", "https://example.com/hook/{}"])
@pytest.mark.parametrize("kind", KEY_FORMATS)
def test_a_bare_key_is_known_by_looking_random(kind, around):
    for seed in range(100):
        key = KEY_FORMATS[kind](blake3(b"%d" % seed).digest())

        (recorded,) = for_the_record([around.format(key)])

        assert not any(key[at : at + 12] in recorded for at in range(len(key) - 11)), recorded


@pytest.mark.parametrize(
    ("name", "value", "password"),
    [
        ("API_KEY_PROD", "open-sesame", "open-sesame"),
        ("GH_PAT", "open-sesame", "open-sesame"),
        ("DB_PASS", "tiger", "tiger"),
        ("DATABASE_URL", "postgres://me:tiger@example.com/db", "tiger"),
    ],
)
def test_a_bare_password_is_known_from_the_environment(monkeypatch, name, value, password):
    monkeypatch.setenv(name, value)

    assert for_the_record(["tool", password, "tigers"]) == ["tool", "[redacted]", "tigers"]


@pytest.mark.parametrize("name", [".env", ".env.local", ".ralphrc"])
def test_a_bare_password_is_known_from_the_projects_settings(loop, name):
    lines = ['export DB_PASSWORD="correct horse"', "DB=pg://me:seahorse@db", "MODEL=large-model"]
    write(loop.root, {name: "\ufeff" + "\r\n".join(lines)})

    loop.run(["true", "correct horse", "seahorse", "large-model"])

    assert notes(loop, "run")[0]["command"] == ["true", "[redacted]", "[redacted]", "large-model"]
    assert b"horse" not in journal(loop)


def test_settings_that_are_no_file_are_not_read(loop):
    os.mkfifo(loop.root / ".env")
    (loop.root / ".env.local").mkdir()

    assert loop.run(["true"]).exit_code == 0


@pytest.mark.parametrize(
    "words",
    [
        ["ralphy", "--slot", "scene-01-background", "--max-tokens", "4096", "the key light"],
        ["claude", "-p", "fix the password reset", "--model", "claude-sonnet-4-5-20250929"],
        ["train", "meta-llama/Llama-3.1-70B-Instruct", "StableDiffusionXLImg2ImgPipeline"],
        ["train", "runs/2026-06-02T09-30-00/ResNet50/checkpoint1000.pt", "--rev", "7a517fb"],
        ["pip", "install", "git+https://example.com/a/b@v1", "http://localhost:8080/a@b"],
        ["ssh", "-p", "2222", "-i", "my.key", "me@example.com", "true"],
        ["sh", "-c", "mysql -p shop; mkdir -p output; git config user.name Somebody"],
    ],
)
def test_an_ordinary_command_is_recorded_as_typed(words, monkeypatch):
    monkeypatch.setenv("USE_AUTH", "true")

    assert for_the_record(words) == words


def test_a_script_keeps_what_follows_its_secret():
    assert for_the_record(["bash", "-lc", "TOKEN=hunter2 make"])[2] == "TOKEN=[redacted] make"


def test_a_file_with_a_random_name_is_no_key(tmp_path):
    (path := tmp_path / f"{blake3().hexdigest()}.png").touch()

    assert for_the_record([str(path)]) == [str(path)]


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


def test_names_within_a_secret_are_not_each_searched_for(monkeypatch):
    searched = []
    monkeypatch.setattr(command_line, "redacted", lambda _, secrets: searched.extend(secrets) or "")
    for_the_record(["key=" * 500])
    assert 0 < len([secret for secret in searched if "key" in secret]) < 10
