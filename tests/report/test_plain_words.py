"""Reports neither hide a fact nor say one that is not so."""

import sys

from cas.report.audit_text import markdown
from tests.logs.lines import CALL, GENERATIONS
from tests.report.scenes import append, make, write


def breaches(project):
    return [(b.path, b.kind, b.status, project.get(b.found)) for b in project.audit().breaches]


def test_an_overwrite_stays_a_breach_after_a_snapshot_but_a_regeneration_is_none(project):
    write(project, "assets/s.png", b"a")
    project.adopt()
    (project.root / "assets/s.png").rename(project.root / "assets/s.v1.png")
    file = write(project, "assets/s.png", b"b")
    project.snapshot()
    assert breaches(project) == []
    file.write_bytes(b"junk")
    project.snapshot()
    assert breaches(project) == [("assets/s.png", "overwritten", "accepted", b"junk")]


def test_other_bytes_under_an_archived_name_are_one_breach(project):
    make(project, b"a", "s.png")
    make(project, b"b", "s.png")
    write(project, "assets/s.v1.png", b"junk")
    project.snapshot()
    assert breaches(project) == [("assets/s.v1.png", "edited", "open", b"junk")]
    project.repair()
    write(project, "assets/s.v1.png", b"more")
    project.promote("s", 1)
    assert [each[2:] for each in breaches(project)] == [
        ("repaired", b"junk"),
        ("repaired", b"more"),
    ]


def test_purging_a_logs_copy_says_that_its_lines_stay(project, cli):
    project.log("user-prompt", {"text": "a key"})
    write(project, "logs/user-prompts.jsonl", b'{"text": "gone"}\n')
    project.accept(project.root / "logs/user-prompts.jsonl", "leak")
    digests = [row.fields["blake3"] for row in project.timeline(type="rescue")]
    assert "sealed lines stay" in cli("purge", *digests, "--yes").stdout


def test_show_names_files_and_no_version_is_both_kept_and_purged(project, cli):
    for content in (b"a", b"b", b"a"):
        project.put(content, "s.png")
    project.purge(["s@v1"], yes=True)
    first, second, _ = cli("show", "s").stdout.splitlines()[2:]
    assert "duplicate, purged" in first and "assets/s.v2.png" in second


def test_cost_hints_where_there_is_no_log_and_names_an_inferred_part_once(project, cli):
    assert "--all" in cli("cost").stderr
    write(project, "assets/s.png", b"a")
    append(project, CALL | {"output": {"local": "assets/s.png", "bytes": 1}}, log=GENERATIONS)
    project.adopt()
    done = cli("cost", "--by", "outcome")
    assert "of which inferred" in done.stdout and not done.stderr


def test_a_run_reads_well_in_the_timeline_and_the_audit(project, cli):
    write(project, ".ralph/PROMPT.md", b"do it")
    write(project, ".ralph/fix_plan.md", b"- [ ] a")
    project.adopt()
    script = "import os; os.remove('.ralph/fix_plan.md')"
    cli("run", "--guard", "--", sys.executable, "-c", script, "--api-key=hunter2")
    line = cli("timeline", "--type", "run").stdout
    assert "exit 0" in line and "put back: .ralph/fix_plan.md" in line and "{" not in line
    assert "hunter2" not in cli("timeline", "--json").stdout
    report = markdown(project.audit())
    assert "Other files that the guard put back" in report
    assert "User-owned" not in report and "0 slots" not in report


def test_a_setting_with_an_empty_name_is_no_prompt(project, tmp_path):
    make(project, b"a", "s.png", **{"": 5})
    [slot] = project.audit(html=tmp_path / "audit.html").slots
    assert slot.versions[0].prompt is None


def test_a_credential_in_meta_is_masked_in_every_part_of_a_report(project, cli):
    project.put(b"a", "s.png", meta={"api_key": "hunter2", "seed": "7"})
    for report in (cli("show", "s", "--json").stdout, cli("audit", "--json").stdout):
        assert "hunter2" not in report and '"seed":"7"' in report
