"""A redacted secret is in no decoded byte of a store, its shelter, a remote or a clone."""

import base64
import json
import os
import random
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest

import cas
from cas.model import free_text
from cas.model.chain import body_of, hash_of, with_body
from cas.store import home

from ..conftest import COMMAND
from .leaking import (
    KEY,
    PLAN,
    STARS,
    anywhere,
    in_copy,
    in_files,
    in_remote,
    join,
    journals,
    leak,
    share,
)
from .places import LOG, append, assert_alike, assert_sound, put, said, save, say

pytestmark = pytest.mark.usefixtures("no_syncs")


@pytest.fixture
def shared(project, other, folder):
    leak(project)
    return share(project, other, folder)


def test_it_leaves_the_store_the_shelter_the_remote_and_a_clone(project, other, place, tmp_path):
    leak(project)
    share(project, other, place)
    head = project.verify().head
    assert in_copy(project) and in_copy(other) and in_remote(place)

    done = project.redact(KEY, yes=True)

    assert (done.left, done.unsearched, done.remotes) == ([], [], ["origin"])
    assert {"text@v1", "notes/plan.md@v1", LOG} <= {each.where for each in done.removed}
    assert in_copy(project) == []
    assert project.verify(against=head).ok
    assert said(project)[:3] == ["before", f"call it with {STARS} please", "after"]
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    assert (manifest["prompt"], manifest["short"]) == ("y" * 5000 + STARS, STARS)
    project.pull()
    assert in_copy(project) == []
    project.push()
    assert in_remote(place) == []
    other.push(check=True)
    assert in_remote(place) == []
    other.pull()
    (fresh := cas.Project(tmp_path / "fresh")).clone(place.url)
    for copy in (other, fresh):
        assert in_copy(copy) == []
        assert copy.verify(against=head).ok
        assert_alike(project, copy)


def test_a_listing_changes_nothing_and_never_shows_the_secret(project, cli):
    leak(project)
    before = journals(project)[0].read_bytes()
    printed = cli("redact", input=KEY + "\r\n").stdout
    assert f"would be overwritten: {LOG}" in printed and "would be purged: text@v1" in printed
    assert KEY not in printed and journals(project)[0].read_bytes() == before
    assert "at least 8" in cli("redact", "--yes", input="short", code=None).stderr
    assert json.loads(cli("redact", "--yes", "--json", input=KEY).stdout)["done"]
    assert cli("redact", input=KEY).stdout == "the secret was not found\n"
    assert [each.path for each in project.audit().actions if each.action == "redacted"] == [LOG]
    assert "redacted" in cli("audit").stdout


def test_a_listing_names_notes_and_gives_the_journal_one_line(project):
    project.put(b"take", "s.png", note=KEY)
    say(project, KEY, KEY, KEY)
    assert {each.where for each in project.redact(KEY).removed} == {
        *("the note or meta of s@v1", LOG, "asset-manifest.json"),
        "the journal, in 4 records",
    }


def test_a_secret_given_as_an_argument_is_refused_and_not_repeated(project, cli):
    refusal = cli("redact", KEY, code=None).stderr
    assert "shell's history" in refusal and KEY not in refusal


def test_only_the_redaction_is_unpushed_and_its_push_says_what_it_did(shared, cli):
    project, _ = shared
    project.redact(KEY, yes=True)
    assert [each.unpushed_commits for each in project.remotes()] == [1]
    assert "removed what was redacted from origin" in cli("push").stdout
    assert not project.push(check=True).redacted


def test_what_a_killed_push_left_on_a_folder_goes_too(shared, folder):
    project, _ = shared
    folder.write("tmp/0123456789abcdef.part", folder.read(folder.keys("history")[0]))
    project.redact(KEY, yes=True)
    project.push()
    assert in_files(folder.url) == []


def test_repair_does_not_bring_it_back(shared):
    project, _ = shared
    project.redact(KEY, yes=True)
    log = (project.root / LOG).read_bytes()
    shutil.rmtree(project.root)
    project.root.mkdir()
    project.repair()
    assert (project.root / LOG).read_bytes() == log
    for path in journals(project):  # The remote, which still has the secret, supplies the record.
        path.write_bytes(path.read_bytes().replace(b'"op":"put"', b'"op":"pot"', 1))
    project.repair()
    assert in_copy(project) == []
    assert_sound(project)


def test_a_salvage_keeps_the_redacted_lines(project):
    say(project, "first", f"lost {KEY}")
    leak(project)
    project.redact(KEY, yes=True)
    say(project, "last")
    log = (project.root / LOG).read_bytes()
    for path in journals(project):
        path.write_bytes(path.read_bytes().replace(b"lost *", b"LOST *", 1))
    project.repair()
    (project.root / LOG).unlink()
    project.repair()
    assert (project.root / LOG).read_bytes() == log
    assert_sound(project)


@pytest.mark.parametrize("redactor_pushes_first", [True, False])
def test_one_redacts_while_the_other_adds_lines(shared, folder, redactor_pushes_first):
    project, other = shared
    say(project, f"unpushed {KEY}")
    project.redact(KEY, yes=True)
    say(project, "later")
    say(other, "meanwhile")
    put(other, "s", b"two")
    first, second = shared if redactor_pushes_first else reversed(shared)
    first.push()
    assert any("ralph-cas redact" in note for note in join(second, first))
    assert anywhere(project, other, folder) == []
    assert sorted(said(other)[4:]) == ["later", "meanwhile", f"unpushed {STARS}"]


@pytest.mark.parametrize("second_key", [KEY, "call it with"])
def test_both_sides_redact_the_same_record(shared, folder, second_key):
    project, other = shared
    project.redact(KEY, yes=True)
    other.redact(second_key, yes=True)
    project.push()
    join(other, project)
    assert in_copy(project) + in_copy(other) + in_copy(project, second_key) == []
    assert in_remote(folder) == [] and len(said(project)) == 4


def rewrite_manifest(project):
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    save(project, "asset-manifest.json", json.dumps(manifest | {"theirs": 1}).encode())


@pytest.mark.parametrize(
    "own_work",
    [
        lambda copy: say(copy, KEY),
        lambda copy: append(copy, f'{{"text":"{KEY}"}}\n'.encode()),
        lambda copy: put(copy, "new", KEY.encode(), b"clean"),
        rewrite_manifest,
        lambda copy: copy.tag("text@v1", "keep"),
        lambda copy: (copy.promote("text@v1"), put(copy, "text", b"newer", ext=".txt")),
    ],
)
def test_a_pull_waits_until_the_copys_own_work_is_redacted_too(shared, folder, own_work):
    project, other = shared
    project.redact(KEY, yes=True)
    project.push()
    own_work(other)
    assert_waits_for_a_redaction(project, other, folder)


def test_a_join_does_not_keep_the_copy_that_a_promotion_made_of_a_redacted_take(pair, folder):
    project, other = pair
    put(project, "s", KEY.encode())
    project.push()
    other.pull()
    other.promote("s@v1")
    put(project, "s", b"clean")
    project.redact(KEY, yes=True)
    project.push()
    assert_waits_for_a_redaction(project, other, folder)


def assert_waits_for_a_redaction(project, other, folder):
    with pytest.raises(cas.Rejected, match="work of this copy holds it too"):
        other.pull(join=True)
    other.redact(KEY, yes=True)
    join(other, project)
    assert anywhere(project, other, folder) == []


@pytest.mark.parametrize(
    "new_use",
    [
        lambda copy: copy.tag("text@v1", "keep"),
        lambda copy: copy.tag("notes/plan.md@v1", "keep"),
        lambda copy: (copy.promote("text@v1"), put(copy, "text", b"newer", ext=".txt")),
        lambda copy: (copy.promote("text@v1"), copy.mv("text", "script"), copy.rm("script")),
        lambda copy: put(copy, "again", copy.get("text@v1"), b"newer"),
        lambda copy: (save(copy, "notes/plan.md", PLAN + b"edited"), copy.snapshot()),
    ],
)
def test_the_redactors_join_erases_what_the_other_copy_gave_a_new_use(shared, folder, new_use):
    project, other = shared
    new_use(other)
    other.push()
    project.redact(KEY, yes=True)
    notes = join(project, other)
    assert anywhere(project, other, folder) == []
    assert not [note for note in notes if "stays" in note or "still holds" in note]


def test_the_redactors_join_does_not_merge_in_a_restored_file_with_the_secret(shared, folder):
    project, other = shared
    other.restore("notes/plan.md@v1")
    other.push()
    save(project, "notes/plan.md", b"rewritten")
    project.snapshot()
    project.redact(KEY, yes=True)
    join(project, other)
    assert anywhere(project, other, folder) == []


@pytest.mark.parametrize("slot", ["s", "t"])
def test_the_redactors_join_names_a_current_version_that_it_must_leave(pair, folder, slot):
    project, other = pair
    put(project, "s", KEY.encode(), b"clean")
    join(project, other)
    other.tag("s@v3", "keep")
    other.promote("s@v3") if slot == "s" else put(other, slot, KEY.encode())
    other.push()
    project.redact(KEY, yes=True)
    (named,) = (note for note in join(project, other) if "still holds" in note)
    assert named.startswith(f"{slot}@v")
    put(project, slot, b"clean again")
    project.redact(KEY, yes=True)
    join(project, other)
    assert anywhere(project, other, folder) == []


def test_the_redactors_join_names_new_work_with_the_secret_and_a_key_stops_the_push(pair, folder):
    project, other = pair
    key = "ghp_" + random.Random(3).randbytes(18).hex()
    line = (json.dumps({"text": key}) + "\n").encode()
    append(project, line)
    project.push(allow_secrets=True)
    say(project, "a later push, whose part of the history the redaction does not change")
    project.push()
    other.pull()
    append(other, line)
    put(other, "new", key.encode(), b"clean")
    other.push(allow_secrets=True)
    project.redact(key, yes=True)

    notes = project.pull(join=True).notes

    assert any("new@v1" in note and LOG in note for note in notes) and key not in str(notes)
    with pytest.raises(cas.Rejected, match="holds a key"):
        project.push()
    project.redact(key, yes=True)
    join(project, other)
    assert in_copy(project, key) + in_copy(other, key) + in_remote(folder, key) == []


def test_two_redactions_in_a_row_survive_a_join(shared):
    project, other = shared
    for key in (KEY, "x" * 10, "y" * 10):
        project.redact(key, yes=True)
    say(other, "meanwhile")
    other.push()
    join(project, other)
    assert in_copy(other) + in_copy(other, "x" * 10) + in_copy(other, "y" * 10) == []


def test_what_was_purged_earlier_leaves_the_remote_too(project, folder):
    put(project, "s", KEY.encode(), b"clean")
    project.remote_add("origin", folder.url)
    project.push()
    project.purge("s@v1", yes=True)
    project.push()
    assert in_remote(folder)
    (listed,) = project.redact(KEY).removed
    assert "purged earlier" in listed.where and project.redact(KEY, yes=True).removed == [listed]
    project.push()
    assert in_remote(folder) == []


def test_a_line_that_was_cut_by_hand_and_accepted_goes(project):
    say(project, "fine", KEY)
    save(project, LOG, (project.root / LOG).read_bytes().splitlines(True)[0])
    with pytest.raises(cas.Damaged, match="nothing was redacted"):
        project.redact(KEY, yes=True)
    project.accept(LOG, reason=f"it had {KEY}")
    project.redact(KEY, yes=True)
    assert in_copy(project) == [] and said(project) == ["fine"]
    assert_sound(project)


def test_a_push_that_was_refused_goes_through_once_each_key_is_redacted(project, folder):
    keys = ["ghp_" + random.Random(seed).randbytes(18).hex() for seed in (1, 2)]
    say(project, "first")
    append(project, (json.dumps({"text": " ".join(["a b " * 20_000, *keys])}) + "\n").encode())
    project.remote_add("origin", folder.url)
    for key in keys:
        with pytest.raises(cas.Rejected, match="ralph-cas redact"):
            project.push()
        project.redact(key, yes=True)
    assert project.push().commits
    assert_sound(project)


def test_a_secret_is_found_as_json_quotes_it(project):
    secret = 'päss"word\\-0123456\nsecond-line'
    say(project, secret)
    append(project, (json.dumps({"text": secret}) + "\n").encode())
    assert project.redact(secret, yes=True).left == []
    lines = (project.root / LOG).read_text().splitlines()
    assert [json.loads(line)["text"] for line in lines] == ['*ä**"****\\********\n' + "*" * 11] * 2
    assert in_copy(project, "0123456") == []
    assert_sound(project)


PASSWORD = "/pa+ss~w?rd> &é-0123456789"


@pytest.mark.parametrize(
    "spelt",
    [
        *(
            encode(f"{user}:{PASSWORD}".encode()).decode()
            for user in ("", "a", "ab")
            for encode in (base64.b64encode, base64.urlsafe_b64encode)
        ),
        quote(base64.b64encode(f"a:{PASSWORD}".encode()), safe=""),
        quote(PASSWORD),
        quote(PASSWORD, safe=""),
        quote_plus(PASSWORD).lower(),
        json.dumps(PASSWORD)[1:-1].replace("/", "\\/"),
        json.dumps(PASSWORD, ensure_ascii=False)[1:-1]
        .replace(">", "\\u003e")
        .replace("&", "\\u0026"),
    ],
)
def test_a_secret_is_found_however_it_is_spelt(project, spelt):
    project.put(spelt.encode(), "s.txt")
    project.put(b"clean", "s.txt", note=spelt)
    say(project, "first")
    append(project, f'{{"text":"Basic {spelt}"}}\n'.encode())
    done = project.redact(PASSWORD, yes=True)
    assert done.left == [] and {"s@v1", LOG} <= {each.where for each in done.removed}
    assert in_copy(project, spelt[-12:-4]) == []
    assert "*" * 10 in json.loads((project.root / LOG).read_text().splitlines()[1])["text"]
    assert_sound(project)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_secret_is_found_in_utf_16(project, encoding):
    project.put(KEY.encode(encoding), "s.txt")
    project.put(b"clean", "s.txt")
    say(project, "first")
    append(project, KEY.encode(encoding) + b"\n")
    assert project.redact(KEY, yes=True).left == []
    assert in_copy(project, "\0".join(KEY)) + in_copy(project, "\\u0000".join(KEY)) == []
    assert (project.root / LOG).read_bytes().endswith(STARS.encode(encoding) + b"\n")
    assert project.verify().ok


def test_a_long_secret_is_found_as_the_base64_command_wraps_it(project):
    project.put(base64.encodebytes(f"{KEY * 4}\n".encode()), "s.txt")
    assert "s@v1" in [each.where for each in project.redact(KEY * 4).left]


def test_a_key_file_that_powershell_wrote_is_read(project, cli):
    project.put(b"take", "s.png", note=KEY)
    command = [*COMMAND, "redact", "-C", project.root]
    done = subprocess.run(command, input=f"{KEY}\r\n".encode("utf-16"), capture_output=True)
    assert b"would be overwritten" in done.stdout


def test_a_log_that_no_snapshot_has_seen_yet_is_overwritten(project):
    project.put(b"take", "s.png")
    project.track("logs/*.jsonl", log=True)
    save(project, "logs/mine.jsonl", f'{{"text":"{KEY}"}}\n'.encode())
    assert [each.where for each in project.redact(KEY).removed] == ["logs/mine.jsonl"]
    assert project.redact(KEY, yes=True).left == []
    assert (project.root / "logs/mine.jsonl").read_text() == f'{{"text":"{STARS}"}}\n'
    assert in_copy(project) == []
    assert_sound(project)


def test_a_file_that_is_left_comes_with_what_to_do_about_it(project):
    say(project, "first")
    append(project, f'{{"text":"{KEY}"}}'.encode())
    save(project, "logs/mine.jsonl", f'{{"text":"{KEY}"}}\n'.encode())
    left = {each.where: each.detail for each in project.redact(KEY, yes=True).left}
    assert "no history has it" in left["logs/mine.jsonl"] and "line end" in left[LOG]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_shelter_that_was_set_aside_is_named_until_it_is_forgotten(
    project, tmp_path, monkeypatch, is_moved
):
    leak(project)
    was_at = project.root
    shutil.copytree(project.root, tmp_path / "backup")
    put(project, "s", b"only in the shelter")
    shutil.rmtree(project.root)
    (tmp_path / "backup").rename(project.root)
    with monkeypatch.context() as patch:
        for name in ("RALPH_CAS_HOME", "RALPH_CAS_VOLUME"):
            patch.setenv(name, os.devnull)
        put(project, "s", b"written without a shelter")
    put(project, "s", b"this sets the shelter aside")
    if is_moved:
        project = cas.Project(project.root.rename(tmp_path / "moved"))

    assert project.purge("s@v2", yes=True).shelters == []
    (aside,) = project.purge("s@v1", yes=True).shelters
    assert project.redact("it is nowhere at all").left == []
    assert [each.where for each in project.redact("delta on the state").left].count(aside) == 1
    (left,) = project.redact(KEY, yes=True).left

    assert left.where == aside and f"projects forget {was_at}" in left.detail
    cas.forget(was_at)
    assert project.redact(KEY).left == [] and in_files(home.data_folder()) == []
    assert project.verify().ok


def test_working_files_and_names_are_named_and_left(project):
    project.put(KEY.encode(), "current.txt")
    project.put(b"take", f"{KEY}.png")
    save(project, "loose.txt", KEY.encode())
    done = project.redact(KEY, yes=True)
    left = [each.where for each in done.left]
    assert {"current@v1", "loose.txt"} <= set(left) and any("journal" in each for each in left)
    assert KEY not in repr(done) and project.get("current") == KEY.encode()
    assert_sound(project)


def test_a_record_of_format_1_is_named_and_left(project):
    archive = Path(__file__).parents[1] / "store/format-1.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "-C", project.root], check=True)
    line = (project.root / LOG).read_text().splitlines()[0]
    done = project.redact(json.loads(line)["timestamp"], yes=True)
    assert any("format 1" in each.detail for each in done.left)
    assert LOG in [each.where for each in done.left]
    assert_sound(project)


def test_masking_a_log_by_hand_is_a_breach(project):
    say(project, KEY)
    save(project, LOG, (project.root / LOG).read_bytes().replace(KEY.encode(), STARS.encode()))
    assert [each.kind for each in project.verify().problems] == ["log-edited"]


def pretend(data, old, new):
    """Change a record's text and renew its check, as a redaction does."""
    line = next(line for line in data.splitlines(True) if old in line)
    forged = with_body(line, free_text.masked(body_of(line).replace(old, new), []))
    return data.replace(line, forged), hash_of(line)[:12]


@pytest.mark.parametrize("after_a_real_one", [False, True])
def test_masking_a_record_by_hand_is_found(shared, folder, tmp_path, after_a_real_one):
    project, other = shared
    if after_a_real_one:
        project.redact(KEY, yes=True)
        project.push()
    for path in journals(project):
        data, head = pretend(path.read_bytes(), b'"used ', b'"**** ')
        path.write_bytes(data)
    assert any(head in each.detail for each in project.verify().problems)
    key = folder.keys("history")[0]
    folder.write(key, pretend(folder.read(key), b'"used ', b'"**** ')[0])
    for take in (other.pull, lambda: cas.Project(tmp_path / "fresh").clone(folder.url)):
        with pytest.raises(cas.Damaged, match=head):
            take()


@pytest.mark.parametrize("redactor_pushes_first", [True, False])
def test_one_redacts_while_both_rename(shared, folder, redactor_pushes_first):
    project, other = shared
    project.mv("s", "scene")
    project.redact(KEY, yes=True)
    other.mv("text", "script")
    first, second = shared if redactor_pushes_first else reversed(shared)
    first.push()
    join(second, first)
    assert anywhere(project, other, folder) == []
