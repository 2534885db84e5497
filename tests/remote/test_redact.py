"""A redacted secret is in no decoded byte of a store, its shelter, a remote or a clone."""

import json
import random
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

import cas
from cas.model import free_text
from cas.model.chain import body_of, hash_of, with_body
from cas.remote import content
from cas.remote.backend import connect
from cas.remote.decoding import Reader
from cas.store import disk, home, step_journal
from cas.store.vault import Vault

from .places import LOG, FolderPlace, append, assert_alike, assert_sound, put, said, save, say

pytestmark = pytest.mark.usefixtures("no_syncs")
KEY = "made-up-7Qx2-Lm9v-Rt4z"
STARS = "*" * len(KEY)
PLAN = random.Random(1).randbytes(3000).hex().encode()


def in_files(top, key=KEY):
    files = (path for path in Path(top).rglob("*") if path.is_file())
    return [str(path) for path in files if key.encode() in path.read_bytes()]


def in_copy(project, key=KEY):
    """Also in the data folder's part for this copy, which has its shelter."""
    vault = Vault.of(str(project.root))
    decoded = [d for d in vault.digests() if key.encode() in b"".join(map(bytes, vault.chunks(d)))]
    outside = Path(home.private_folder(str(project.root), create=True)).parent
    sheltered = {
        p.relative_to(outside / "vault") for p in outside.glob("vault/*/**/*") if p.is_file()
    }
    top = project.root / ".ralph-cas/vault"
    unshared = [name for name in sheltered if not (top / name).exists()]
    assert (outside / "vault/journal.jsonl").exists()
    return in_files(project.root, key) + in_files(outside, key) + decoded + unshared


def in_remote(place, secret=KEY):
    backend = connect(place.url)
    inventory = content.take_inventory(backend, None)
    reader = Reader(backend, inventory, {}, lambda digest: None)
    decoded = [d for d in inventory.places if secret.encode() in b"".join(reader.content(d))]
    keys = [key for top in ("history", "objects", "entries", "packs") for key in place.keys(top)]
    return decoded + [key for key in keys if secret.encode() in place.read(key)]


def leak(project):
    project.put(b"one", "s.png", note=f"used {KEY}", meta={"auth": KEY})
    project.put(f"a take with {KEY}".encode(), "text.txt")
    project.put(b"a clean take", "text.txt")
    say(project, "before", f"call it with {KEY} please", "after")
    append(project, (json.dumps({"text": "x" * 70_000 + KEY}) + "\n").encode())
    save(project, "notes/plan.md", PLAN + KEY.encode())
    project.track("notes/**")
    project.tag("notes/plan.md@v1", "first")
    save(project, "notes/plan.md", PLAN + b"a delta on the state with the key")
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    manifest |= {"prompt": "y" * 5000 + KEY, "short": KEY}
    save(project, "asset-manifest.json", json.dumps(manifest).encode())
    project.snapshot()
    manifest = json.loads((project.root / "asset-manifest.json").read_text())
    save(project, "asset-manifest.json", json.dumps(manifest | {"later": 1}).encode())
    project.snapshot()
    step_journal.keep_words(str(project.root), 1, f"curl -H {KEY}")


@pytest.fixture
def shared(project, other, folder):
    leak(project)
    project.remote_add("origin", folder.url)
    project.push()
    other.clone(folder.url)
    return project, other


def journals(project):
    return [project.root / ".ralph-cas" / name for name in ("journal.jsonl", "vault/journal.jsonl")]


def test_it_leaves_the_store_the_shelter_the_remote_and_a_clone(project, other, place, tmp_path):
    leak(project)
    project.remote_add("origin", place.url)
    project.push()
    other.clone(place.url)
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
    assert any("ralph-cas redact" in note for note in second.pull(join=True).notes)
    second.push()
    first.pull()
    assert in_copy(project) + in_copy(other) + in_remote(folder) == []
    assert sorted(said(other)[4:]) == ["later", "meanwhile", f"unpushed {STARS}"]
    assert_alike(project, other)


@pytest.mark.parametrize("second_key", [KEY, "call it with"])
def test_both_sides_redact_the_same_record(shared, folder, second_key):
    project, other = shared
    project.redact(KEY, yes=True)
    other.redact(second_key, yes=True)
    project.push()
    other.pull(join=True)
    other.push()
    project.pull()
    assert in_copy(project) + in_copy(other) + in_copy(project, second_key) == []
    assert in_remote(folder) == [] and len(said(project)) == 4
    assert_alike(project, other)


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
    with pytest.raises(cas.Rejected, match="work of this copy holds it too"):
        other.pull(join=True)
    other.redact(KEY, yes=True)
    other.pull(join=True)
    other.push()
    project.pull()
    assert in_copy(project) + in_copy(other) + in_remote(folder) == []
    assert_alike(project, other)


def test_a_join_does_not_keep_the_copy_that_a_promotion_made_of_a_redacted_take(pair, folder):
    project, other = pair
    put(project, "s", KEY.encode())
    project.push()
    other.pull()
    other.promote("s@v1")
    put(project, "s", b"clean")
    project.redact(KEY, yes=True)
    project.push()
    with pytest.raises(cas.Rejected, match="work of this copy holds it too"):
        other.pull(join=True)
    other.redact(KEY, yes=True)
    other.pull(join=True)
    other.push()
    project.pull()
    assert in_copy(project) + in_copy(other) + in_remote(folder) == []
    assert_alike(project, other)


def test_two_redactions_in_a_row_survive_a_join(shared):
    project, other = shared
    for key in (KEY, "x" * 10, "y" * 10):
        project.redact(key, yes=True)
    say(other, "meanwhile")
    other.push()
    project.pull(join=True)
    project.push()
    other.pull()
    assert in_copy(other) + in_copy(other, "x" * 10) + in_copy(other, "y" * 10) == []
    assert_alike(project, other)


def test_what_was_purged_earlier_leaves_the_remote_too(project, folder):
    put(project, "s", KEY.encode(), b"clean")
    project.remote_add("origin", folder.url)
    project.push()
    project.purge("s@v1", yes=True)
    project.push()
    assert in_remote(folder)
    project.redact(KEY, yes=True)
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


class Killed(BaseException):
    pass


def stopping_at(patch, step):
    """Make the `step`th call that changes a name or a file's end fail, and all after it."""
    count = iter(range(1 << 30))

    def call(real, *arguments):
        if next(count) >= step:
            raise Killed
        return real(*arguments)

    for name in ("rename", "remove", "truncate", "append", "link"):
        patch.setattr(disk, name, partial(call, getattr(disk, name)))


def test_a_redaction_and_its_push_that_are_stopped_anywhere_can_be_finished(tmp_path):
    for step in range(1000):
        (tmp_path / str(step)).mkdir()
        project = cas.Project(tmp_path / str(step), warn=lambda text: None)
        folder = FolderPlace(tmp_path / f"remote-{step}")
        project.put(KEY.encode(), "s.png", note=KEY)
        project.put(b"clean", "s.png")
        say(project, KEY, "after")
        project.remote_add("origin", folder.url)
        head = project.push().head
        with pytest.MonkeyPatch.context() as patch:
            stopping_at(patch, step)
            try:
                project.redact(KEY, yes=True)
                project.push()
                break
            except Killed:
                pass
        project.repair()
        if b'"type":"redact"' not in journals(project)[0].read_bytes():
            project.redact(KEY, yes=True)
        project.push()
        assert in_copy(project) + in_remote(folder) == [], step
        assert project.verify(against=head).ok and said(project) == [STARS, "after"], step
    assert step > 15


@pytest.mark.parametrize("redactor_pushes_first", [True, False])
def test_one_redacts_while_both_rename(shared, folder, redactor_pushes_first):
    project, other = shared
    project.mv("s", "scene")
    project.redact(KEY, yes=True)
    other.mv("text", "script")
    first, second = shared if redactor_pushes_first else reversed(shared)
    first.push()
    second.pull(join=True)
    second.push()
    first.pull()
    assert in_copy(project) + in_copy(other) + in_remote(folder) == []
    assert_alike(project, other)
