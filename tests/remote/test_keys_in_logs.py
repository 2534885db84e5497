"""A key in a line that another tool wrote is noted, and is not pushed unless that is allowed."""

import base64
import json
import random

import pytest

import cas
from cas.logs import leaks
from tests.by_hand import write

pytestmark = pytest.mark.usefixtures("no_syncs")
LOG = "logs/generations.jsonl"
KEY = "sk-or-v1-" + "5f3a" * 16
GOOGLE_KEY = "AIza" + "Sy7-q" * 7
AWS_ID = "AKIA" + "Q7ZP" * 4
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJ1cmwiOiJhLnBuZyJ9." + "k3Y" * 14
VALUE = "0c1d-made-up:77aa"


def line(prompt):
    return json.dumps({"kind": "image", "input": {"prompt": prompt}}) + "\n"


def append(project, *prompts):
    with open(project.root / LOG, "a") as log:
        log.writelines(map(line, prompts))


def noted(project):
    verdict = project.verify()
    assert verdict.ok
    return [(note.path, note.line) for note in verdict.notes if note.kind == "secret"]


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "remote"


@pytest.fixture
def film(project, remote):
    write(project.root, {LOG: line("first"), ".env": f"FAL_KEY={VALUE}\n"})
    project.adopt()
    project.remote_add("origin", remote, auto=True)
    project.push()
    return project


def listing(folder):
    return sorted(folder.rglob("*"))


def test_a_key_is_noted_and_pushed_only_when_allowed(film, remote, cli):
    append(film, "second", f"use\n{KEY}")
    before = listing(remote)
    assert noted(film) == [(LOG, 3)]
    refusal = cli("push", code=1).stderr
    assert f"{LOG}:3 holds a key" in refusal and "--allow-secrets" in refusal
    assert KEY[:12] not in refusal + cli("verify", "--json").stdout
    with pytest.raises(cas.Rejected):
        film.push(check=True)
    assert listing(remote) == before and noted(film) == [(LOG, 3)]

    cli("push", "--allow-secrets")
    append(film, "fourth")
    assert film.push().commits == 1
    assert KEY in (film.root / LOG).read_text()


def test_an_automatic_push_refuses_too(film, remote, warned):
    append(film, KEY)
    before = listing(remote)
    assert film.run(["true"]).exit_code == 0
    assert listing(remote) == before
    assert any(f"{LOG}:2 holds a key" in warning for warning in warned)


@pytest.mark.parametrize("padding", [0, 3000], ids=["in the journal", "in the vault"])
def test_a_key_that_was_cut_from_the_log_is_still_refused(film, padding):
    append(film, *["more"] * padding, KEY)
    film.snapshot()
    (film.root / LOG).write_text(line("first"))
    film.accept(LOG, f"it held {KEY}")
    assert noted(film) == [(LOG, padding + 2)]
    with pytest.raises(cas.Rejected, match=f"{LOG}:{padding + 2} .* not the history"):
        film.push()
    assert f"it held {KEY}" not in (film.root / ".ralph-cas/journal.jsonl").read_text()

    film.redact(KEY, yes=True)
    assert noted(film) == [] and film.push().commits


def test_a_key_in_a_rescued_copy_or_in_the_manifest_is_refused(film):
    (film.root / LOG).write_text(f"first {KEY}\n")
    film.repair()
    with pytest.raises(cas.Rejected, match=f"{LOG}:1 .* copy"):
        film.push()
    film.push(allow_secrets=True)
    write(film.root, {"asset-manifest.json": json.dumps({"slots": {}, "brief": GOOGLE_KEY})})
    film.snapshot()
    with pytest.raises(cas.Rejected, match=r"asset-manifest\.json holds a key"):
        film.push()


def test_a_line_that_powershell_appended_in_utf_16_is_searched(film):
    with open(film.root / LOG, "ab") as log:
        log.write(line(KEY).encode("utf-16"))
    with pytest.raises(cas.Rejected, match=f"{LOG}:2 holds a key"):
        film.push()


def test_only_what_the_remote_lacks_is_searched(film, monkeypatch):
    append(film, "second")
    searched, unescaped = [], leaks._unescaped
    monkeypatch.setattr(leaks, "_unescaped", lambda data: searched.append(data) or unescaped(data))
    film.push()
    assert searched == [line("second").encode()]


def test_keys_are_told_from_what_only_looks_like_one(film, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", session := "FwoG7" * 20)
    picture = base64.b64encode(random.Random(1).randbytes(3000)).decode()
    harmless = [
        f"https://b.s3.amazonaws.com/a.png?X-Amz-Credential={AWS_ID}%2F20260101%2Fs3"
        f"&X-Amz-Security-Token={session}&X-Amz-Signature={'9f' * 32}",
        f"https://b.s3.amazonaws.com/a.png?AWSAccessKeyId={AWS_ID}&Signature=ab%3D&Expires=1",
        f"https://cdn.example.net/a.mp4?Policy=eyJTdGF0&Signature=x~sk_{'aB3' * 9}&Key-Pair-Id=K1",
        f"https://x.example.net/storage/v1/object/sign/a.png?token={JWT}",
        f"https://cdn.example.net/{JWT}/hf_{'0a' * 16}",
        f"{AWS_ID}/20260101/us-east-1/s3/aws4_request",
        f"data:image/png;base64,{picture}/{GOOGLE_KEY.replace('-', 'a')}/{picture}",
        f"assets/sk-{'0a' * 16}.png, task-{'0a' * 16}",
        f"export KEY=sk-{'x' * 32} or sk-or-v1-your-key-goes-in-here",
        "a file that starts with -----BEGIN PRIVATE KEY----- is secret; password: swordfish",
    ]
    keys = [
        f"https://api.example.net/v1/files/a:download?alt=media&key={GOOGLE_KEY}",
        f"https://me:ghp_{'aB3' * 12}@example.net/repo.git",
        f"https://example.net/hook/{VALUE}",
        f'say "{VALUE}"',
        f"Bearer {JWT}",
        f"é\t{AWS_ID}.",
        f"-----BEGIN PRIVATE KEY-----\n{picture[:64]}\n-----END PRIVATE KEY-----",
    ]
    append(film, *keys, *harmless)
    assert noted(film) == [(LOG, number) for number in range(2, len(keys) + 2)]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env.production", f"\ufeffexport FAL_KEY='{VALUE}'\r\n"),
        ("api/.env", f"FAL_KEY={VALUE}\n"),
        (".mcp.json", json.dumps({"servers": {"fal": {"env": {"FAL_KEY": VALUE}}}})),
        ("deploy/secrets.yaml", f"fal:\n  api_key: {VALUE}\n"),
        (".npmrc", f"//registry.example.net/:_authToken={VALUE}\n"),
    ],
)
def test_a_value_from_any_private_file_is_masked_in_what_is_written(project, path, text):
    write(project.root, {path: text, LOG: line("first")})
    project.adopt()
    project.put(VALUE.encode(), "a.txt", note=f"with {VALUE}")
    project.log("user-prompt", {"text": f"try {VALUE}"})
    assert VALUE not in (project.root / ".ralph-cas/journal.jsonl").read_text()
    assert project.get("a") == VALUE.encode()
    append(project, VALUE)
    assert noted(project) == [(LOG, 2)]


@pytest.mark.parametrize(
    "name",
    [
        "ml-ralph",
        "ralph-loop",
        "ralphy-current",
        "ralphy-documented",
        "ralphy-metal",
        "ralphy-spring",
    ],
)
def test_the_sample_projects_raise_no_alarm(sample, remote, name):
    project = cas.Project(sample(name), warn=lambda _: None)
    project.adopt()
    assert [note for note in project.verify().notes if note.kind == "secret"] == []
    assert project.push(remote).commits


def test_a_url_that_carries_a_whole_picture_does_not_hold_up_a_push(film):
    """A search that started afresh at each letter of its path would take hours."""
    picture = base64.urlsafe_b64encode(random.Random(1).randbytes(600_000)).decode()
    append(film, f"https://render.example/img/{picture}/out.png?token={JWT}")
    assert film.push().commits
