import json
import re
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from markdown_it import MarkdownIt

import cas
from cas.report.audit_text import markdown
from tests.conftest import run_cli
from tests.logs.lines import CALL, GENERATIONS, call
from tests.report.scenes import HOSTILE, append, make, png, write

# Total, generations, prompts, assets, unpriced, errors, and words that the report must hold.
SAMPLES = {
    "ralphy-metal": ("10.30", 38, 26, 15, 22, 0, "| video | 9.10 | 15 |"),
    "ralphy-current": ("1.26", 10, 3, 1, 2, 1, "| video | 0.70 | 3 |"),
    "ralphy-documented": ("2.37", 7, 4, 2, 2, 1, "3 slots with 6 takes"),
    "ralphy-spring": ("0.00", 0, 0, 0, 0, 0, "4 takes"),
    "ml-ralph": ("0.00", 0, 0, 0, 0, 0, "| H-001 | decision |"),
    "ralph-loop": ("0.00", 0, 0, 0, 3, 1, "3 loops (1 failed)"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_samples_totals_agree_in_every_form(sample, tmp_path, name):
    total, generations, prompts, assets, unpriced, errors, words = SAMPLES[name]
    project = cas.Project(sample(name))
    before = project.audit()
    assert not before.ok
    assert "no readable store" in markdown(before)
    assert not (project.root / ".ralph-cas").exists()
    project.adopt()

    audit = project.audit(html=tmp_path / "a.html")

    assert audit.ok
    assert before.total_usd == audit.total_usd == Decimal(total)
    counts = audit.counts
    assert (counts.generations, counts.prompts, counts.assets) == (generations, prompts, assets)
    for by, cost in audit.spend.items():
        assert cost == project.cost(by)
        assert (cost.total_usd, cost.unpriced, cost.errors) == (Decimal(total), unpriced, errors)
    assert words in markdown(audit)
    for form in (markdown(audit), (tmp_path / "a.html").read_text()):
        assert (f"Total: {total} USD" in form) == bool(generations)


def test_the_command_exits_1_on_problems_and_still_reports(project, cli):
    make(project, png(1), "s.png", 0.25)
    assert json.loads(cli("audit", "--json").stdout)["total_usd"] == 0.25
    write(project, "assets/s.png", b"painted over")

    assert "| edited | assets/s.png |" in cli("audit", code=1).stdout
    assert "1 problem" in cli("audit", "--html", "out/a.html", code=1).stdout
    assert (project.root / "out/a.html").exists()


def test_breaches_stay_in_the_audit_after_they_are_repaired_or_accepted(project):
    def breaches():
        return [(each.kind, each.status, each.reason) for each in project.audit().breaches]

    make(project, b"a", "s.png")
    make(project, b"b", "s.png")
    log = project.root / GENERATIONS
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    assert breaches() == [("log-truncated", "open", None)]
    project.repair()
    log.write_text(log.read_text().replace("acme", "ACME"))
    project.accept(log, "renamed")
    write(project, "assets/s.v1.png", b"painted over")
    project.repair()

    assert breaches() == [
        ("log-truncated", "repaired", None),
        ("log-edited", "accepted", "renamed"),
        ("edited", "repaired", None),
    ]
    audit = project.audit()
    assert audit.ok
    assert project.get(audit.breaches[2].found) == b"painted over"


def test_a_retake_has_the_feedback_that_came_before_it(project):
    def said(minute, text, **fields):
        row = {"timestamp": call(minute)["timestamp"], "text": text, **fields}
        append(project, row, log="logs/user-prompts.jsonl")

    for minute in (10, 20, 30):
        project.put(bytes([minute]), "s.png", log=call(minute))
    project.put(b"x", "other.png")
    said(5, "brief")
    said(12, "warmer")
    said(13, "not this one", note="slot=other")
    said(14, "no photo", stage="no-ref-consent", note="slot=s")
    said(35, "good")

    audit = project.audit()

    assert [[p.text for p in each.feedback] for each in audit.retakes] == [["warmer"], []]
    assert [(each.slot, each.text) for each in audit.consents] == [("s", "no photo")]
    recent = project.audit(since="2026-03-14T10:25Z")
    assert ([r.version for r in recent.retakes], recent.consents) == ([3], [])
    assert recent.spend["kind"].calls == 1


def test_since_hides_no_problem(project):
    make(project, b"a", "s.png")
    (project.root / GENERATIONS).write_text("")

    audit = project.audit(since=datetime(2999, 1, 1, tzinfo=UTC))

    assert not audit.ok
    assert [each.status for each in audit.breaches] == ["open"]
    with pytest.raises(cas.Rejected, match="not a time"):
        project.audit(since="lately")


def test_a_run_shows_the_users_files_that_it_changed_and_no_token(project):
    write(project, ".ralph/PROMPT.md", b"Build it.\n")
    project.adopt()
    script = "open('.ralph/PROMPT.md', 'w').write('Relax.')"
    run_cli(
        project.root, "run", "--", sys.executable, "-c", script, "--token", "t0p", "KEY_TOKEN=t0p"
    )

    audit = project.audit()

    assert [(run.exit_code, run.user_files_changed) for run in audit.runs] == [
        (0, [".ralph/PROMPT.md"])
    ]
    assert [(each.path, each.owner) for each in audit.changed_files] == [
        (".ralph/PROMPT.md", "user")
    ]
    assert "| .ralph/PROMPT.md | left changed |" in markdown(audit)
    assert "t0p" not in repr(audit)


def test_the_audit_says_what_is_not_pushed(project, cli, tmp_path):
    project.put(b"a", "s.png")
    cli("remote", "add", "disk", tmp_path / "remote")
    assert "Not pushed to disk" in markdown(project.audit())

    cli("push")

    assert "Everything has been pushed to disk" in markdown(project.audit())


def test_hostile_text_stays_text_in_markdown(project):
    slot = "<b>_x_ [a](javascript:b)|`.png"
    for content in (b"a", b"b"):
        project.put(content, slot, note=HOSTILE, no_ref_consent=HOSTILE)
    project.log("generation", {**CALL, "status": "error", "error": HOSTILE, "endpoint": HOSTILE})

    text = markdown(project.audit())

    tokens = MarkdownIt("js-default", {"html": True}).parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    markup = [child.content for child in inline if child.type != "text"]
    assert all(re.fullmatch(r"ralph-cas undo (--to )?\d+", each) for each in markup)
    assert sum("'$(touch hit)' # h" in child.content for child in inline) == 6
    assert not re.search("[\x1b\u202e<]|https://", text)


@pytest.mark.parametrize("log", [GENERATIONS, ".ml-ralph/log.jsonl", "logs/user-prompts.jsonl"])
def test_fields_of_the_wrong_type_stop_no_report(project, tmp_path, log):
    project.put(b"a", "s.png")
    names = "slot input output cost_usd version id metrics mean eval_id candidate text note ts"
    odd = (None, [], [{}], {"local": "assets/s.png", "bytes": 1e300, "blake3": 5}, 10**30, "", True)
    kinds = ("eval", "experiment", "hypothesis", "decision", "run_complete")
    rows = [dict.fromkeys(names.split(), value) | {"type": kind} for value in odd for kind in kinds]
    append(project, *rows, [1], log=log)

    assert markdown(project.audit(html=tmp_path / "a.html"))
    assert project.show("s").refs == ["s@v1"]


@pytest.mark.parametrize("path", ["notes.html", "assets/s.png", "assets", ".ralph-cas/a.html"])
def test_the_page_replaces_nothing_but_an_earlier_page(project, path):
    project.put(b"a", "s.png")
    write(project, "notes.html", b"mine")
    for _ in range(2):
        project.audit(html=project.root / "audit.html")

    with pytest.raises(cas.Rejected):
        project.audit(html=project.root / path)

    assert (project.root / "notes.html").read_bytes() == b"mine"
    assert project.verify().ok


def test_the_page_is_as_private_as_its_pictures(project, source, tmp_path):
    (picture := source("s.png", png(1))).chmod(0o600)
    project.put(picture)

    project.audit(html=tmp_path / "a.html")

    assert (tmp_path / "a.html").stat().st_mode & 0o077 == 0
