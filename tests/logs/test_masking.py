"""Credentials reach no entry and no report, and all else stays readable."""

import json

import pytest

from tests.conftest import run_cli
from tests.report.scenes import append, make, write

from .lines import CALL, call, logged, write_log

FIELDS = {"provider": "acme", "endpoint": "acme/paint", "kind": "image"}
LEAKS = [
    "see https://example.com/a.png?api_key=hunter2",
    "see https://example.com/v1?alt=json&key=hunter2",
    "postgres://me:hunter2@example.com/db",
    "401 for Bearer hunter2",
    "Authorization: Basic hunter2=",
    "export FAL_KEY=hunter2",
    "DB_PASSWORD='a hunter2'",
    'sent {"apiKey": "hunter2"}',
    "x-api-key: hunter2",
    "tool --access-token hunter2",
    "use sk-hunter2aaaaaaaaaaaaaaaaaaaa",
    "use glpat-hunter2-aaaaaa-aaaaaa",
    "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----",
    "it is hunter2-from-file",
    "it is hunter2-from-env",
]
ORDINARY = [
    "The ring bearer approaches. Her secret: nobody knows. Key light: warm, key=C",
    "like https://example.com/watch?v=abc, max_tokens=4096, lowpass=3000, password: required",
    "sk-hero-background-01.png, hf_transformers_notes_v2.md, ASIA_market_report_2026.pdf",
    "7a517fb0" * 8 + " 123e4567-e89b-12d3-a456-426614174000 StableDiffusionXLImg2ImgPipeline",
    "a postgres elephant in /home/a/project, by ssh://git@example.com/a",
]


@pytest.fixture(autouse=True)
def known_values(project, monkeypatch):
    lines = ['export FAL_KEY="hunter2-from-file"  # Mine.', "DB_PASSWORD=postgres"]
    write(project, ".env", ("\ufeff" + "\r\n".join(lines)).encode())
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-from-env")
    monkeypatch.setenv("OLDPWD", "/home/a/project")


@pytest.mark.parametrize("text", LEAKS)
def test_an_entry_is_written_without_the_credential(project, text):
    project.log("user-prompt", {"text": text})
    make(project, b"a", "s.png", prompt=text)

    files = [path for path in project.root.rglob("*") if path.is_file() and path.name != ".env"]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert logged(project)[0]["input"]["prompt"] != text


@pytest.mark.parametrize("text", LEAKS)
def test_another_tools_entry_is_read_without_the_credential(project, text):
    append(project, call(note=text))

    [row] = project.read_log()

    assert b"hunter2" not in row.json and "hunter2" not in row.fields["note"]


def test_an_entry_that_nests_very_deeply_is_still_masked(project):
    nested = b'{"a":' * 600 + b'{"api_key": "hunter2"}' + b"}" * 600
    write_log(project, nested)

    [row] = project.read_log()

    assert b"hunter2" not in row.json


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_written_and_shown_as_it_is(project, text):
    make(project, b"a", "s.png", prompt=text)

    assert logged(project)[0]["input"]["prompt"] == text
    # A report also leaves out the user of an address.
    assert project.show("s").versions[0].prompt == text.replace("git@", "")


def test_log_keeps_fields_and_addresses_that_only_resemble_credentials(project):
    given = {"sort_key": "name", "token": "dawn", "url": "https://example.com/?id=1a2b3c4d5e6f7g"}
    picture = "data:image/png;base64," + "A" * 2000 + "/AIza" + "B" * 35 + "/AAA"

    project.log("generation", CALL | {"input": given | {"image": picture}})

    assert logged(project)[0]["input"] == given | {"image": picture}


@pytest.mark.parametrize("name", ["api_key", "voice_key"])
def test_an_exception_that_repeats_a_credential_of_the_input_is_masked(project, name):
    given = {"options": [{name: "opensesame"}]}
    with pytest.raises(ValueError, match="opensesame"), project.generation(**FIELDS, input=given):
        raise ValueError("opensesame is not valid, nor is Bearer swordfish")

    expected = "ValueError: [redacted] is not valid, nor is Bearer [redacted]"
    assert logged(project)[0]["error"] == expected


def test_the_transport_masks_an_exception_that_repeats_the_bodys_key(project):
    httpx = pytest.importorskip("httpx")
    from cas.httpx import LoggedTransport

    def refuse(request):
        raise httpx.ConnectError("opensesame is not valid")

    transport = LoggedTransport(project, httpx.MockTransport(refuse), **FIELDS)
    with pytest.raises(httpx.ConnectError):
        httpx.Client(transport=transport).post("http://localhost/", json={"api_key": "opensesame"})

    assert "opensesame" not in json.dumps(logged(project))


def test_no_report_shows_a_credential_that_another_tool_logged(project, tmp_path):
    text = " and ".join(LEAKS)
    given = {"prompt": f"dawn hunter2-own {text}", "api_key": "hunter2-own", "style": text}
    fields = {"endpoint": "acme/paint?key=hunter2", "input": given, "note": text, "slot": "s"}
    project.put(b"a", "s.png", note=text, meta={"prompt": text})
    write(project, "assets/s.png", b"bb")
    made = call(1, **fields, output={"local": "assets/s.png", "bytes": 2})
    del made["timestamp"]
    append(project, made, call(2, **fields, status="error", error=f"hunter2-own {text}"))
    append(project, call(text=text, stage="no-ref-consent"), log="logs/user-prompts.jsonl")
    append(project, {"type": "hypothesis", "id": "H1", "claim": text}, log=".ml-ralph/log.jsonl")
    project.snapshot()
    commands = ["audit", "show s", "show s@v2", "diff s@v1 s@v2", "timeline", "log"]

    for command in [*commands, "cost --by endpoint"]:
        for form in ([], ["--json"]):
            report = run_cli(project.root, *command.split(), *form).stdout
            assert "redacted" in report and "hunter2" not in report, (command, form)
    project.audit(html=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "dawn [redacted]" in page and "hunter2" not in page
    assert b"hunter2" not in (project.root / project.log_view("all").file).read_bytes()


def test_a_name_that_resembles_a_key_still_works_in_a_report(project):
    name = "sk-0123456789abcdef0123"
    project.put(b"a", f"{name}.png")

    [slot] = project.audit().slots

    assert project.get(slot.versions[0].ref) == b"a" and slot.name == name
    assert [row.slot for row in project.timeline(type="version")] == [name]


def test_a_note_and_meta_are_stored_without_credentials(project):
    project.put(b"a", "s.png", note="by ?key=hunter2", meta={"api_key": "hunter2", "seed": "7"})

    files = [path for path in project.root.rglob("*") if path.is_file() and path.name != ".env"]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert project.show("s").versions[0].meta == {"api_key": "[redacted]", "seed": "7"}
