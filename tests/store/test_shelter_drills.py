"""Whatever fails, and whenever the power goes, the shelter alone gives back what was reported."""

import os
import shutil
from contextlib import contextmanager, suppress

import pytest

import cas
from tests.faults.faulty_disk import FaultyDisk, scratch_folder
from tests.faults.power import OUTAGES, Image
from tests.faults.scenarios import A, B, C, World
from tests.faults.test_every_sync import SITES, _take_out


def _two_takes(w):
    w.put(A, B)


def _without_a_shelter(w):
    _two_takes(w)
    shutil.rmtree(f"{w.base}/data")


def _deleted(w):
    _two_takes(w)
    shutil.rmtree(w.root)


def _put(w):
    if not w.root.joinpath("assets/s.v2.png").exists():
        w.put(C)


def _purge(w):
    with suppress(cas.Rejected, cas.Damaged):  # It is purged already.
        w.project.purge("s@v1", yes=True)


# How each starts, what it does (which may be done twice), and the takes that it leaves.
SCENARIOS = {
    "a new shelter": (_without_a_shelter, _put, [A, B, C]),
    "put": (_two_takes, _put, [A, B, C]),
    "purge": (_two_takes, _purge, [None, B]),
    "comeback": (_deleted, lambda w: w.project.repair(), [A, B]),
}


class ShelterDrill:
    def __init__(self, name, base):
        self._base, self._is_comeback = base, name == "comeback"
        prepare, self._act, self._takes = SCENARIOS[name]
        with self._booted(Image({"/project": (0, 0o755, None)})) as world:
            prepare(world)
            self._start = world.disk.platter.moment().image()
        self._moments = {}  # Before each step that is the shelter's, by its number.
        with self._booted(self._start) as world:
            world.disk.watchers.append(lambda step, given: self._note(world, step, given))
            with world.disk.failing(None, None):
                self._act(world)
            self._end = world.disk.platter.moment()

    def _note(self, world, step, given):
        is_ours = "/data" in str(given) or (self._is_comeback and "/vault" in str(given))
        if is_ours and step != "write":
            self._moments[len(world.disk.steps)] = world.disk.platter.moment()

    def fail_each_step(self, fault):
        assert self._moments
        for number in self._moments:
            with self._booted(self._start) as world:
                # Only a repair, whose whole work it is, may fail with the shelter.
                allowed = [cas.Failed] if self._is_comeback else []
                with world.disk.failing(fault, number), suppress(*allowed):
                    self._act(world)
                image = self._go_on(world)
            self._check(image)

    def cut_power_at_each_step(self):
        images = (m.image(fate) for m in self._moments.values() for fate in _HARSHEST)
        for image in {image.outline(): image for image in images}.values():
            with self._booted(image) as world:
                after = self._go_on(world)
            self._check(after)

    def cut_power_after_the_report(self):
        for fate in _HARSHEST:
            self._check(self._end.image(fate))

    def _go_on(self, world):
        if not self._is_comeback:
            world.next_writer()
        self._act(world)
        return world.disk.platter.moment().image(_HARSHEST[0])

    def _check(self, image):
        held = {data for path, (_, _, data) in image.entries.items() if path.startswith("/data/")}
        assert (A in held) == (A in self._takes), "the shelter lacks a take, or keeps a purged one"
        with self._booted(image) as world:
            if not self._is_comeback:
                shutil.rmtree(world.root)
                world.project.repair()
            assert world.project.verify().ok
            for number, data in enumerate(self._takes, 1):
                assert data is None or world.project.get(f"s@v{number}") == data

    @contextmanager
    def _booted(self, image):
        image.write_to(self._base)
        with FaultyDisk(self._base) as faulty:
            faulty.platter.sync_all()
            yield World(self._base, faulty)


_HARSHEST = [OUTAGES["nothing unsynced stays"], OUTAGES["only names stay"]]


@pytest.fixture
def base(monkeypatch):
    with scratch_folder() as folder:
        monkeypatch.setenv("RALPH_CAS_HOME", f"{os.path.realpath(folder)}/data")
        yield os.path.realpath(folder)


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_step_of_the_shelter_fails_once_and_loses_power_once(name, base):
    drill = ShelterDrill(name, base)
    drill.cut_power_after_the_report()
    drill.cut_power_at_each_step()
    for fault in ("EIO", "crash"):
        drill.fail_each_step(fault)


_OURS = [site for site in SITES if site.module in ("cas.store.shelter", "cas.store.identity")]


@pytest.mark.parametrize("site", _OURS, ids=str)
def test_no_sync_of_the_shelter_can_go(site, base, monkeypatch):
    _take_out(site, monkeypatch)
    with pytest.raises((AssertionError, cas.CasError, FileNotFoundError)):
        for name in SCENARIOS:
            ShelterDrill(name, base).cut_power_after_the_report()
