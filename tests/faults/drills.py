"""Failing a scenario at every step, and holding what is left against the guarantee."""

import json
import os
import re
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cas
from cas import Unfinished
from cas.model.steps import present
from cas.store.private import PrivateHistory
from tests.by_hand import CONFIG, MANIFEST, digest
from tests.internals import (
    decoded_content_in,
    events_in,
    is_shelter_in_step,
    private_files_of,
    restamp,
    settle_shelter,
    stamps_of,
    state_of,
    steps_in,
)
from tests.steps.conftest import whole_tree

from .faulty_disk import DATA, WRITE_FAULTS, FaultyDisk, data_folder_in
from .power import DROP, KEEP, OUTAGES, Image
from .scenarios import LOG, RACER, World

_TIME = re.compile(rb'"timestamp":"[^"\n]*"')

_LOG = f"project/{LOG}"
_SHELTERED_CONTENT = re.compile(f"/{DATA}/.*/vault/.*/")


@dataclass
class View:
    """A world, without what differs from run to run."""

    recorded: dict  # Versions by name. Under None, counts of some kinds of event.
    currents: dict
    files: dict  # Working files and sources.
    logs: dict
    manifest: bytes | None
    steps: list  # What each step did to versioned files, which is what `undo` goes by.
    shapes: dict  # The modes of the project's files, and its empty folders.

    @classmethod
    def of(cls, world):
        state = state_of(world.root)

        def is_thinned(take):
            return take.blake3 in state.objects and bool(state.objects[take.blake3].thinned)

        recorded = {
            name: (
                present(each) and each.current.version,
                [(t.version, t.blake3, t.purged or is_thinned(t)) for t in each.versions],
            )
            for name, each in {**state.slots, **state.files, **private_files_of(world.root)}.items()
        }
        events = events_in(world.root)
        entries = sum(kind == "seal" and each.ours > 0 for kind, each in events)
        puts = sum(kind == "version" and each.take.origin == "put" for kind, each in events)
        configs = sum(kind == "config" for kind, _ in events)
        upgrades = sum(kind == "upgrade" for kind, _ in events)
        recorded[None] = entries + puts, max(configs, 1), upgrades
        held = dict(_files(world.base))
        logs = {path: _lines(held.pop(path)) for path in list(held) if path.endswith(".jsonl")}
        with suppress(FileNotFoundError):
            held[CONFIG] = (world.root / CONFIG).read_bytes()
        manifest = held.pop(f"project/{MANIFEST}", None)
        currents = {
            name: f"project/{slot.path}" for name, slot in state.slots.items() if not slot.removed
        }
        shapes = {
            path: found if found == "folder" else found[1]
            for path, found in whole_tree(world.root).items()
        }
        return cls(recorded, currents, held, logs, manifest, steps_in(world.root), shapes)

    def versions(self):
        for name, series in self.recorded.items():
            for number, hashed, purged in series[1] if name else ():
                if not purged:
                    yield f"{name}@v{number}", hashed


def _files(base):
    for folder, folders, names in os.walk(base):
        folders[:] = [name for name in folders if name not in (".ralph-cas", DATA)]
        for name in names:
            path = Path(folder, name)
            data = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
            yield f"{folder}/{name}"[len(base) + 1 :], data


def _lines(data):
    lines = _TIME.sub(b"", data).replace(b"\0", b"").splitlines(keepends=True)
    return [line for line in lines if line != RACER and line.strip()]


class Drill:
    def __init__(self, scenario, base):
        self._scenario, self._base = scenario, base
        self._checked = set()
        self._moments = []
        self._final = set()  # The steps after whose failure nothing more is written.
        with self._booted(Image({"/project": (0, 0o755, None)})) as world:
            scenario.prepare(world)
            self._prepared = world.disk.platter.moment().image()
            self._stamps = stamps_of(world.root, [LOG])
            self._start = View.of(world)
            self._is_sheltered = is_shelter_in_step(world.project)
        with self._world() as world:
            self._before = View.of(world)
            self._originals = dict(_files(base))
            world.disk.watchers.append(lambda *_: self._moments.append(world.disk.platter.moment()))
            with world.disk.failing(None, None):
                scenario.act(world)
            self.steps = world.disk.steps
            self._end = world.disk.platter.moment()
            self._after = View.of(world)
        self._adds = self._before.recorded[None][0] != self._after.recorded[None][0]

    def fail_each_step(self, fault):
        for number, step in enumerate(self.steps):
            applies = step == "write" or fault not in WRITE_FAULTS
            if applies and not self._is_a_repeat(fault, number):
                with _noting(f"{fault} at step {number}, {step}"), self._world() as world:
                    self._fail(world, fault, number)

    def cut_power_at_each_step(self):
        moments = [("done", "after the end", self._end)]
        moments += [("crashed", f"before step {n}", m) for n, m in enumerate(self._moments)]
        for outcome, when, moment in moments:
            for name, fate in _outages(moment):
                image = moment.image(fate)
                if self._is_new(outcome, image.outline()):
                    with _noting(f"power loss {when}: {name}"), self._booted(image) as world:
                        self._check(world, outcome, self._originals, power_lost=True)

    def _is_a_repeat(self, fault, number):
        """Whether this run would only do again what an earlier one did."""
        if fault == "EIO":  # It differs from a full disk in that later writes succeed.
            return number in self._final
        if fault == "ENOSPC":
            return False
        around = [*self._moments, self._end][number : number + 1 + (fault in WRITE_FAULTS)]
        keys = {_key("crashed", moment) for moment in around}
        if fault == "short write":  # Into a file that is thrown away, it is just a full disk.
            return len(keys) == 1 and number in self._final
        # A crash leaves what was there before its step, and a torn write something between that
        # and what comes after.
        return len(keys) == 1 and keys <= self._checked

    def _fail(self, world, fault, number):
        # This world's own: a disturbance is made anew in each, and may hold the time.
        originals = dict(_files(self._base))
        outcome = "crashed"
        with world.disk.failing(fault, number):
            try:
                self._scenario.act(world)
                outcome = "done"
            except Unfinished:
                outcome = "unfinished"
            except (cas.Failed, OSError):
                outcome = "failed"
        if fault == "ENOSPC" and not world.disk.refused_more:
            self._final.add(number)
        # Hashes may share a folder by chance, and a snapshot of very new files saves no stamps.
        assert world.disk.struck or number >= len(self.steps) - 6
        if self._is_new(*_key(outcome, world.disk.platter.moment())):
            self._check(world, outcome, originals, power_lost=False)

    def _check(self, world, outcome, originals, *, power_lost):
        before, after, now = self._before, self._after, View.of(world)
        # A power loss may also take what other programs, or a killed writer, had not synced.
        shaky = power_lost and self._start != before
        allowed = [before.recorded, after.recorded, *([self._start.recorded] if shaky else [])]
        if self._scenario.run_again:  # It may change the config in a commit of its own.
            allowed.append(before.recorded | {None: after.recorded[None]})
        assert now.recorded in allowed, "a commit is there in part"
        committed = now.recorded == after.recorded
        alike = [view for view in (before, after, self._start) if view.recorded == now.recorded]
        steps = [view.steps for view in alike or [before]]
        is_free = self._scenario.has_lost_commits
        assert is_free or now.steps in steps, "the steps are not those of the commits"
        if outcome in ("done", "unfinished"):
            assert committed, "what was reported is not there"
        elif outcome == "failed" and self._adds:
            assert not committed, "the error hides that the work was recorded"
        if not shaky:
            self._check_files(now, committed)
            self._check_nothing_lost(world, now, committed, originals)
        if outcome == "done":
            if any("the shelter lags until the next write" in text for text in world.warnings):
                world.next_writer()
            self._check_finished(world, exactly=not shaky)
        else:
            if CONFIG in self._start.files and not self._scenario.damaged:
                assert _problems(world) <= {"unfinished"}
            self._go_on(world, committed)
            self._check_finished(world, exactly=not shaky)
        self._check_it_lasts(world, exactly=not shaky and self._start == before)

    def _check_files(self, now, committed):
        before, after = self._before, self._after
        for path in before.files.keys() | after.files.keys():
            if path == CONFIG and path not in before.files:
                continue  # A new store starts with a commit of its own.
            allowed = (before.files.get(path), (after if committed else before).files.get(path))
            assert now.files.get(path) in allowed, f"{path} is partial, or changed uncommitted"
        # A slot that is gone afterwards was renamed to one of these, or else removed.
        new_names = [path for name, path in after.currents.items() if name not in before.currents]
        for name, path in before.currents.items():
            if path in before.files and (name in after.currents or new_names):
                later = [after.currents[name]] if name in after.currents else new_names
                assert {path, *later} & now.files.keys(), f"{path} is absent"
        if before.manifest is not None or now.manifest is not None:
            assert isinstance(json.loads(now.manifest), dict)

    def _check_nothing_lost(self, world, now, committed, originals):
        held, secret = dict(_files(self._base)), self._scenario.secret
        for path, data in originals.items():
            if secret and committed and path == _LOG:
                continue  # It is cut and written again. Its lines are compared once that is done.
            stays = path in held and held[path].startswith(data)
            is_ours = path.endswith(MANIFEST) and b'"cas"' in data
            if not (stays or is_ours or (committed and data in self._scenario.destroys)):
                assert world.project.get(digest(data)) == data, f"{path} was lost"
        for ref, hashed in now.versions():
            assert digest(world.project.get(ref)) == hashed

    def _go_on(self, world, committed):
        """Run the command again if it was not recorded, else leave it to the next writer."""
        if self._scenario.first_aid:
            self._scenario.first_aid(world)
            assert not _problems(world)
        recorded = committed and self._before.recorded != self._after.recorded
        if recorded and not self._scenario.run_again:
            world.next_writer()
        else:
            self._scenario.act(world)

    def _check_finished(self, world, *, exactly):
        assert _problems(world) == set(self._scenario.leaves)
        assert not PrivateHistory(str(world.root)).unfinished()
        if self._scenario.secret:
            self._check_the_secret_is_gone(world)
        if not exactly:
            return
        now, after = View.of(world), self._after
        assert now.recorded == after.recorded
        assert now.steps == after.steps or self._scenario.has_lost_commits
        if secret := self._scenario.secret:
            masked = [line.replace(secret, b"*" * len(secret)) for line in self._before.logs[_LOG]]
            assert now.logs[_LOG] == masked
        if self._scenario.is_exact:
            assert now.shapes == after.shapes
        if "journal" in self._scenario.leaves:  # Nothing records, so nothing mends, a torn line.
            assert all(now.logs[path][-1] == lines[-1] for path, lines in after.logs.items())
        else:
            assert now.logs == after.logs
        # The source of --move is removed last of all, and may stay.
        kept = {p: data for p, data in self._before.files.items() if p.startswith("sources/")}
        assert kept | now.files == kept | after.files
        for data in self._scenario.destroys:
            # An entry holds its own digest and its base's. A delta can give its base away.
            trace = bytes.fromhex(digest(data))
            for path, (_, _, held) in _lasting(world).items():
                assert held != data and trace not in (held or b""), f"{path} keeps purged bytes"

    def _check_the_secret_is_gone(self, world):
        """Also from caches and temporary files, and from whatever a power loss brings back."""
        secret, moment = self._scenario.secret, world.disk.platter.moment()
        for name, fate in {"no outage": lambda *_: KEEP, **OUTAGES}.items():
            entries = moment.image(fate).entries.items()
            held = {path: data for path, (_, _, data) in entries if data}
            in_store = {data for path, data in held.items() if path.startswith("/project/")}
            for path, data in held.items():
                assert secret not in data, f"{path} keeps the secret ({name})"
                # What the shelter shares with the vault is decoded below.
                if _SHELTERED_CONTENT.match(path):
                    assert data in in_store, f"only the shelter keeps {path} ({name})"
        for place, data in decoded_content_in(world.root):
            assert secret not in data, f"{place} keeps the secret"

    def _check_it_lasts(self, world, *, exactly):
        moment = world.disk.platter.moment()
        as_seen = moment.image().lasting()
        for name, fate in OUTAGES.items():
            image = moment.image(fate)
            if image.lasting() != as_seen and self._is_new("later", exactly, image.outline()):
                with _noting(f"then a power loss: {name}"), self._booted(image) as rebooted:
                    self._check_finished(rebooted, exactly=exactly)

    def _is_new(self, *key):
        """Many faults leave the very same files, which need checking only once."""
        known = key in self._checked
        self._checked.add(key)
        return not known

    @contextmanager
    def _world(self):
        with self._booted(self._prepared) as world:
            restamp(world.root, self._stamps)
            if self._is_sheltered:
                settle_shelter(world.project)
            if self._scenario.disturb:
                self._scenario.disturb(world)
            yield world

    @contextmanager
    def _booted(self, image):
        image.write_to(self._base)
        with (
            data_folder_in(self._base),
            FaultyDisk(self._base, links=self._scenario.links) as faulty,
        ):
            faulty.platter.sync_all()
            yield World(self._base, faulty)


def _key(outcome, moment):
    """Equal for two failures that leave the same files, equally synced."""
    image = moment.image()
    cached = "/project/.ralph-cas/cache/seen" in image.entries
    return outcome, cached, image.outline(), *moment.unsynced()


def _outages(moment):
    yield from OUTAGES.items()
    changes = moment.unsynced()
    # With many, the outages above stand for them all.
    for change in changes if len(changes) <= 8 else ():
        yield f"only {change} is lost", lambda *asked, one=change: DROP if asked == one else KEEP


def _lasting(world):
    return world.disk.platter.moment().image().lasting()


def _problems(world):
    return {finding.kind for finding in world.project.verify().problems}


@contextmanager
def _noting(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise
