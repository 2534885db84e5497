"""In the states that the machines reach, a dry run of `repair` says what the real run then does.

MACHINE_EXAMPLES=1000 runs it for longer, and with a fresh seed.
"""

import itertools
import stat
from contextlib import suppress

import pytest

import cas
from cas.encoding.pack import Pack
from cas.encoding.streams import reader
from cas.store import pending
from tests.by_hand import VAULT

from .running import run_machine
from .test_machine import Machine
from .test_way_back import Damage, Everything, Extensions, FilesAndFolders
from .world import LOG, Crash, dying_at

# Any writer keeps these up, so they are no part of a plan.
BOOKKEEPING = (
    ".ralph-cas/cache/",
    ".ralph-cas/copy.json",
    ".ralph-cas/tmp/",
    ".ralph-cas/vault/copy.json",
    ".ralph-cas/vault/lock",
    ".ralph-cas/vault/pending-",
    ".ralph-cas/vault/rebuilding",
)
PACKS = f"{VAULT}/packs/"
JOURNALS = (".ralph-cas/journal.jsonl", ".ralph-cas/vault/journal.jsonl")


def on_disk(root):
    """The inode, mode and bytes of everything in a project, by path."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        found[str(path.relative_to(root))] = (status.st_ino, status.st_mode, content)
    return found


def changed_files(before, after):
    """A journal that only grew has had its commits appended, which is no action either."""
    changed = set()
    for path in before.keys() | after.keys():
        old, new = (each.get(path, (0, 0, None)) for each in (before, after))
        is_file = old[2] is not None or new[2] is not None
        grew = path in JOURNALS and old[:2] == new[:2] and new[2].startswith(old[2])
        if is_file and old != new and not grew and not path.startswith(BOOKKEEPING):
            changed.add(path)
    return changed


def packed(files, paths):
    """The digests in the packs among these paths."""
    packs = (files[path][2] for path in paths & files.keys() if path.startswith(PACKS))
    return {digest for data in packs for digest, _ in Pack(reader(data), len(data))}


def differences(plan, done, before, after):
    for field in ("actions", "ok", "mended", "rescued"):
        if getattr(plan, field) != getattr(done, field):
            yield f"{field}: planned {getattr(plan, field)}, but did {getattr(done, field)}"
    named = {action.path for action in done.actions}
    unnamed = changed_files(before, after) - named
    # A pack's name is known only once it is built, so the actions name content or an old pack.
    packs = {path for path in unnamed if path.startswith(PACKS)}
    if any(path == VAULT or path.startswith(PACKS) for path in named):
        moved = packed(before, packs) ^ packed(after, packs)
        moved -= packed(before, named) | {action.blake3 for action in done.actions}
        unnamed = unnamed - packs | moved
    if unnamed:
        yield f"changed without an action: {sorted(unnamed)}"


@pytest.mark.parametrize("machine", [Machine, Extensions, FilesAndFolders, Damage, Everything])
def test_a_dry_run_plans_what_repair_does(machine, request, monkeypatch, no_syncs):
    if machine is not Machine:
        request.getfixturevalue("no_shelter")
    repair, plans = cas.Project.repair, []

    def rehearse_and_repair(project):
        before = on_disk(project.root)
        plan = repair(project, dry_run=True)
        assert on_disk(project.root) == before, "the dry run changed the disk"
        done = repair(project)
        assert not list(differences(plan, done, before, on_disk(project.root)))
        plans.append(plan)
        return done

    monkeypatch.setattr(cas.Project, "repair", rehearse_and_repair)
    run_machine(machine, examples=30 if machine is Machine else 10, steps=15)
    assert any(plan.actions for plan in plans)


def repaired_as_planned(project):
    before = on_disk(project.root)
    plan, done = project.repair(dry_run=True), project.repair()
    assert not list(differences(plan, done, before, on_disk(project.root)))
    assert project.verify().problems == []
    return done


def test_a_dry_run_foresees_that_a_copy_becomes_the_object(project, no_syncs):
    current = project.root / project.put(b"same", "a", ext=".png")[0].file
    current.rename(current.with_name("a.v1.png"))
    current.write_bytes(b"same")
    assert [each.kind for each in repaired_as_planned(project).mended] == ["unlinked"]


@pytest.mark.parametrize("left", [b"", b'{"text":"edited"}\n', None])
def test_a_dry_run_foresees_an_unfinished_append_to_a_damaged_log(project, no_syncs, left):
    log = project.root / LOG
    project.log("user-prompt", {"text": "first"})
    first = log.read_bytes()
    for step in itertools.count(1):
        with suppress(Crash), dying_at(step):
            project.log("user-prompt", {"text": "second"})
        if any(b"second" in (project.root / path).read_bytes() for path in JOURNALS):
            break
        project.repair()
    assert pending.offsets(str(project.root)) and log.read_bytes() == first
    log.unlink() if left is None else log.write_bytes(left)
    repaired_as_planned(project)
    assert log.read_bytes().startswith(first) and log.read_bytes().count(b"second") == 1
    assert (left or b"") in log.read_bytes()
