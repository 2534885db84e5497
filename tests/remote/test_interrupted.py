"""Push, pull, join and clone, stopped before each change to a disk by a kill or a power loss."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import cas
from cas.remote import content
from cas.store.layout import CONFIG
from cas.store.vault import Vault
from tests.by_hand import JOURNALS, MANIFEST, STORE, digest

from ..conftest import COMMAND
from ..faults.faulty_disk import FaultyDisk, scratch_folder
from ..faults.power import KEEP, OUTAGES
from .places import (
    append,
    assert_alike,
    assert_sound,
    holds,
    put,
    said,
    save,
    say,
    state_of,
    versions,
    working_files,
)

FATES = [lambda kind, path: KEEP, OUTAGES["nothing unsynced stays"], OUTAGES["only names stay"]]


class World:
    def __init__(self, base):
        self.base, self.url = base, f"{base}/remote"
        self.ours, self.theirs = (self.project(name) for name in ("ours", "theirs"))
        self.theirs.root.mkdir()
        put(self.theirs, "s", b"s one")
        say(self.theirs, "base")
        for name in ("plan", "old"):
            save(self.theirs, f"notes/{name}.md", name.encode())
        self.theirs.track("notes/**")
        self.theirs.push(self.url)

    def project(self, name):
        return cas.Project(Path(self.base, name), warn=lambda text: None)

    def move_on(self):
        put(self.theirs, "s", b"s two, theirs")
        self.theirs.purge("s@v1", yes=True)
        say(self.theirs, "theirs")
        save(self.theirs, "notes/plan.md", b"their plan")
        (self.theirs.root / "notes/old.md").unlink()
        self.theirs.track("docs/**")
        self.theirs.snapshot()

    def remains_of(self, act):
        """Leaves each distinct state in turn on the disk. Yields whether `act` had ended."""
        moments = []
        with FaultyDisk(self.base) as faulty:
            faulty.platter.sync_all()
            faulty.watchers.append(lambda *_: moments.append(faulty.platter.moment()))
            act()
            end = faulty.platter.moment()
        seen = set()
        for moment in (end, *moments):
            for image in map(moment.image, FATES):
                if image.outline() not in seen:
                    seen.add(image.outline())
                    image.write_to(self.base)
                    yield moment is end
        assert len(seen) > 8


@pytest.fixture
def world(monkeypatch):
    # Watching a disk needs its steps one at a time.
    monkeypatch.setattr("cas.remote.transfers.AT_ONCE", 1)
    with scratch_folder() as folder:
        os.mkdir(base := os.path.realpath(f"{folder}/world"))
        monkeypatch.setenv("RALPH_CAS_HOME", f"{base}/data")  # The shelters lose power too.
        yield World(base)


def test_push(world, monkeypatch):
    monkeypatch.setattr(content, "LOOSE_FROM_BYTES", 12)
    before = state_of(world.theirs).summary.head
    world.move_on()
    after = state_of(world.theirs).summary.head
    for ended in world.remains_of(lambda: world.theirs.push(world.url)):
        assert world.ours.clone(world.url).head in ([after] if ended else [before, after])
        assert_sound(world.ours)
        there = {key for f in ("objects", "packs") for key in Path(world.url, f).glob("*")}
        assert bool(world.theirs.push(world.url).objects) == (len(there) < 3)
        world.ours.pull()
        assert_alike(world.ours, world.theirs)


@pytest.mark.parametrize("is_first", [True, False], ids=["a new remote", "a later push"])
@pytest.mark.parametrize("pulls_first", [False, True], ids=["at once", "after a pull"])
def test_a_push_makes_durable_what_a_killed_one_left_unsynced(world, is_first, pulls_first):
    url = f"{world.base}/new/remote" if is_first else world.url
    unsynced = f"{world.base}/new" if is_first else f"{url}/history"
    world.move_on()

    def is_due(step, arguments):
        is_named = os.path.isdir(url) and (is_first or len(os.listdir(unsynced)) == 2)
        return is_named and (step, arguments) == ("sync", (unsynced,))

    with FaultyDisk(world.base) as faulty:
        faulty.platter.sync_all()
        with faulty.failing("crash", is_due):
            world.theirs.push(url)
        assert faulty.struck
        with faulty.failing(None, None):
            if pulls_first:
                world.theirs.pull(url)
            head = world.theirs.push(url).head
        faulty.platter.cut_power(OUTAGES["nothing unsynced stays"])
    assert world.ours.clone(url).head == head


def test_clone(world):
    for ended in world.remains_of(lambda: world.ours.clone(world.url)):
        if not (ended or (world.ours.root.exists() and is_finished(world.ours))):
            world.ours.clone(world.url)
        assert_alike(world.ours, world.theirs)


def is_finished(project):
    pending = list(project.root.glob(".ralph-cas/vault/pending-*"))
    return (project.root / JOURNALS[0]).exists() and not pending


def test_pull(world):
    world.ours.clone(world.url)
    world.move_on()
    world.theirs.push(world.url)
    for ended in world.remains_of(world.ours.pull):
        assert {each.kind for each in world.ours.verify().problems} <= {"unfinished"}
        if not ended:
            assert world.ours.snapshot().changes == []  # A half-applied pull is not an edit.
            world.ours.pull()
        assert_alike(world.ours, world.theirs)
        assert not holds(world.ours, b"s one")


@pytest.mark.parametrize("joins", [False, True], ids=["pull", "join"])
def test_thinned_content_is_not_taken_for_lost_when_a_pull_of_its_purge_stops(world, joins):
    ours, theirs = world.ours, world.theirs
    rule = '[[rule]]\ntreat = "tracked"\nkeep_last = 1\npatterns = ["*.pt"]\n\n[store]'
    config = theirs.root / CONFIG
    config.write_text(config.read_text().replace("[store]", rule, 1))
    for number in range(1, 4):
        save(theirs, "model.pt", b"weights %d" % number)
        theirs.snapshot()
    theirs.push(world.url)
    ours.clone(world.url)
    assert Vault.of(str(ours.root)).absent() >= {digest(b"weights 2")}
    theirs.purge("model.pt@v2", yes=True)
    world.move_on()
    theirs.push(world.url)
    if joins:
        put(ours, "own", b"not pushed")
    for _ in world.remains_of(lambda: ours.pull(join=joins)):
        assert {each.kind for each in ours.verify().problems} <= {"unfinished"}
        ours.snapshot()
        assert_sound(ours)


@pytest.mark.parametrize("joins", [False, True], ids=["pull", "join"])
def test_a_held_back_file_is_not_taken_for_deleted_when_the_pull_that_brings_it_stops(world, joins):
    ours, theirs, url = world.ours, world.project("repository"), f"{world.base}/another"
    subprocess.run(["git", "init", "-q", theirs.root], check=True)
    save(theirs, ".gitignore", b"data/\n")
    save(theirs, "data/rows.bin", b"rows")
    theirs.adopt()
    assert theirs.push(url).held_back == 1
    ours.clone(url)
    theirs.track("data/")
    theirs.push(url)
    if joins:
        put(ours, "own", b"not pushed")
    for _ in world.remains_of(lambda: ours.pull(join=joins)):
        assert ours.snapshot().changes == []
        ours.pull(join=joins)
        assert (ours.root / "data/rows.bin").read_bytes() == b"rows"
        assert_sound(ours)


def test_the_shelter_brings_back_a_store_that_is_lost_after_a_stopped_pull(world):
    ours = world.ours
    ours.clone(world.url)
    put(ours, "own", b"not pushed")
    world.move_on()
    world.theirs.push(world.url)
    manifest = ours.root / MANIFEST
    before = manifest.read_bytes()
    with (
        FaultyDisk(world.base) as faulty,
        faulty.failing("crash", lambda *_: manifest.read_bytes() != before),
    ):
        ours.pull(join=True)
    assert faulty.struck
    shutil.rmtree(ours.root / STORE)
    assert ours.repair().ok
    assert ours.get("notes/old.md@v1") == b"old"
    assert ours.push(world.url).commits


def test_join_over_unrecorded_bytes(world):
    ours = world.ours
    ours.clone(world.url)
    world.move_on()
    world.theirs.push(world.url)
    put(ours, "s", b"s two, ours")
    say(ours, "ours")
    append(ours, b'{"text":"unsealed"}\n')
    save(ours, "notes/plan.md", b"not recorded")
    expected = None
    for ended in world.remains_of(lambda: ours.pull(join=True)):
        assert "journal" not in {each.kind for each in ours.verify().problems}
        if not ended:
            ours.pull(join=True)
        assert_sound(ours)
        assert said(ours) == ["base", "theirs", "ours", "unsealed"]
        assert ours.get(digest(b"not recorded")) == b"not recorded"
        assert (ours.get("s@v2"), ours.get("s@v3")) == (b"s two, theirs", b"s two, ours")
        found = versions(ours), working_files(ours).keys()
        assert found == (expected := expected or found)


def test_a_killed_push_to_s3_resumes(project, other, bucket, relay):
    for number in range(8):
        put(project, f"film-{number}", os.urandom(content.LOOSE_FROM_BYTES))
    relay.budget, relay.hangs = 7 << 20, True
    with subprocess.Popen([*COMMAND, "push", bucket.url], cwd=project.root) as process:
        while relay.budget > 0 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert bucket.keys("history") == []
    relay.budget = float("inf")
    assert 0 < project.push(bucket.url).objects < 8
    other.clone(bucket.url)
    assert_alike(project, other)


def test_names_that_lag_behind_a_stopped_pull_do_not_pass_for_another_tools_take(pair, monkeypatch):
    ours, theirs = pair
    put(theirs, "s", b"s three")
    theirs.purge("s@v1", yes=True)
    theirs.push()
    with monkeypatch.context() as patch:
        patch.setattr("cas.store.plan.Plan.swap", lambda self: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ours.pull()
    assert [each.kind for each in ours.verify().problems] == ["unfinished"]
    ours.snapshot()
    assert_alike(ours, theirs)
