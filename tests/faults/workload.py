"""Random commands on one long-lived project, and a ledger of all that they reported."""

import json
import os
import random
import signal
import time
import traceback
from collections import Counter
from contextlib import suppress

import cas
from tests.by_hand import COPIES, digest, stored_at
from tests.internals import state_of

from .faulty_disk import FAULTS, FaultyDisk
from .power import random_outage
from .scenarios import GENERATION, LOG, World

_MOST_STEPS = 90
_NOTES = "notes/plan.md"


class Workload:
    """A job makes its preparations at once, and returns the command to run."""

    def __init__(self, base, seed):
        self.random = random.Random(seed)
        os.makedirs(f"{base}/project")
        self.world = World(base, None)
        self._versions = {}  # What was reported, by reference.
        self._entries = {}  # Whether each entry was reported.
        self._batches = []
        self._written = {}  # Sources and other programs' bytes, by path, until they are stored.
        self._stored = set()
        self._doomed = set()
        self._damaged = False
        self.world.save(_NOTES, b"plan")
        self.note(self._put()())
        self.world.project.track("notes/**")

    def next_command(self):
        jobs = [self._put, self._put, self._batch, self._move, self._put_and_log, self._promote]
        jobs += [self._purge, self._log, self._log, self._put_over_an_edit, self._snapshot]
        jobs += [self._restore, self._repair]
        return self.random.choice(jobs)() or self._put()

    def note(self, report):
        for ref, hashed in report:
            if ref == "entry":
                self._entries[hashed] = True
            else:
                assert self._versions.setdefault(ref, hashed) == hashed, f"{ref} was used twice"

    def check(self):
        """Nothing is lost, before any recovery."""
        project, known = self.world.project, self._state().objects
        for ref, hashed in self._versions.items():
            assert hashed in self._doomed or digest(project.get(ref)) == hashed
        for path, data in list(self._written.items()):
            if digest(data) in known:
                self._stored.add(digest(self._written.pop(path)))
            else:
                assert path.read_bytes() == data, f"{path} was replaced, and not stored"
        for hashed in self._stored - self._doomed:
            assert digest(project.get(hashed)) == hashed
        for batch in self._batches:
            assert len({hashed in known for hashed in batch - self._doomed}) <= 1
        if not self._damaged:
            assert {each.kind for each in project.verify().problems} <= {"unfinished"}
            self._check_entries()

    def recover(self):
        """The next writer is enough, unless something was damaged on purpose."""
        if self._damaged:
            assert self.world.project.repair().remaining == []
        else:
            self.world.next_writer()
            assert self.world.project.verify().problems == []
        self._damaged = False
        self._check_entries()

    def _check_entries(self):
        counts = Counter()
        with suppress(FileNotFoundError):
            for line in (self.world.root / LOG).read_bytes().splitlines():
                with suppress(ValueError):
                    counts[json.loads(line)["text"][:16]] += 1
        for mark, reported in self._entries.items():
            assert reported <= counts[mark] <= 1, f"{mark} is there {counts[mark]} times"

    def _state(self):
        return state_of(self.world.root, cached=True)

    def _content(self):
        return self.random.randbytes(self.random.choice((16, 300, 20_000)))

    def _slot(self):
        return self.random.choice(list(self._state().slots.values()))

    def _as_another_program(self, path, data, *, in_place=False):
        target = self.world.root / path
        if in_place and target.exists():
            # Every link to it changes, so other bytes that wait there are gone by our own hand.
            self._written = {p: d for p, d in self._written.items() if not p.samefile(target)}
            self.world.write_through(path, data)
        else:
            target = self.world.save(path, data)
        self._written[target] = data
        self._sync(target)
        return target

    def _sync(self, target):
        for path in (target, *target.parents) if self.world.disk else ():
            if path.is_relative_to(self.world.base) and path.exists():
                self.world.disk.platter.sync(path)

    def _source(self, name=None):
        name = name or self.random.randbytes(4).hex() + self.random.choice((".png", ".png", ".jpg"))
        return self._as_another_program(f"../sources/{name}", self._content())

    def _putting(self, source, slot, **options):
        def command():
            stored = self.world.project.put(source, slot, **options)
            return [(f"{each.slot}@v{each.version}", each.blake3) for each in stored]

        return command

    def _put(self, **options):
        return self._putting(self._source(), self.random.choice(("a", "b", "deep/c")), **options)

    def _move(self):
        return self._put(move=True)

    def _put_and_log(self):
        return self._put(log=GENERATION)

    def _batch(self):
        folder = self.random.randbytes(4).hex()
        sources = [self._source(f"{folder}/{name}.png") for name in "abd"]
        self._batches.append({digest(self._written[path]) for path in sources})
        return self._putting(sources, None)

    def _put_over_an_edit(self):
        # A write through the link takes one copy, so the other must not be gone already.
        in_place = not self._damaged and self.random.random() < 0.6
        slot, self._damaged = self._slot(), True
        self._as_another_program(slot.path, self._content(), in_place=in_place)
        return self._putting(self._source(), slot.name)

    def _older(self):
        slot = self._slot()
        takes = [take for take in slot.versions if not take.purged and take != slot.current]
        return slot.name, self.random.choice(takes) if takes else None

    def _promote(self):
        name, take = self._older()
        return take and _silent(lambda: self.world.project.promote(name, take.version))

    def _purge(self):
        name, take = self._older()
        if take:
            self._doomed.add(take.blake3)
        return take and _silent(
            lambda: self.world.project.purge(f"{name}@v{take.version}", yes=True)
        )

    def _log(self):
        mark = self.random.randbytes(8).hex()
        text = mark + "x" * self.random.choice((0, 0, 0, 70_000))
        self._entries[mark] = False
        return lambda: self.world.log(text) or [("entry", mark)]

    def _snapshot(self):
        hashed = digest(data := self._content())
        self._as_another_program(_NOTES, data)

        def command():
            self.world.project.snapshot()
            return [(hashed, hashed)]

        return command

    def _restore(self):
        return _silent(lambda: self.world.project.restore(_NOTES, at=1))

    def _repair(self):
        slot, root = self._slot(), self.world.root
        hashed = slot.current.blake3
        choices = [slot.path, *(stored_at(root, hashed, copy) for copy in COPIES), LOG]
        target = root / self.random.choice(choices)
        if not self._damaged and target not in self._written:  # One loss at a time.
            self._damaged = True
            target.unlink(missing_ok=True)
            self._sync(target)
        return _silent(self.world.project.repair)


def _silent(command):
    def run():
        command()
        return []

    return run


def inject_faults(base, seed, count):
    """Strike one project with `count` faults. Returns how many there were of each kind."""
    workload, struck = Workload(base, seed), Counter()
    chance = workload.random
    while struck.total() < count:
        with FaultyDisk(base) as faulty:
            workload.world.disk = faulty
            faulty.platter.sync_all()
            image = None
            while image is None and struck.total() < count:
                command, fault = workload.next_command(), chance.choice((*FAULTS, *["power"] * 3))
                at = chance.randrange(_MOST_STEPS)
                failing = faulty.failing("crash" if fault == "power" else fault, at)
                with failing, suppress(cas.Failed):
                    workload.note(command())
                if fault == "power":
                    image = faulty.platter.moment().image(random_outage(chance.random()))
                    struck[
                        "power loss in a command" if faulty.struck else "power loss after one"
                    ] += 1
                elif faulty.struck:
                    torn = faulty.torn or fault not in FAULTS[3:]
                    struck[fault if torn else "crash" if "crash" in fault else "ENOSPC"] += 1
                if image is None:
                    _check_and_maybe_recover(workload)
        if image:
            image.write_to(base)
            with FaultyDisk(base):
                workload.check()
    with FaultyDisk(base):
        workload.recover()
        workload.check()
    return struck


def kill_writers(base, seed, count, signal_number=signal.SIGKILL):
    """Signal real processes until `count` of them have been stopped before they could report."""
    workload, stopped, window_s = Workload(base, seed), 0, 0.02
    for warm_up in (workload._log, workload._snapshot, workload._restore, workload._repair):
        workload.note(warm_up()())  # Else each child would spend its short life on imports.
    workload.recover()
    while stopped < count:
        delay_s = workload.random.uniform(0, window_s)
        report = _run_and_signal(workload.next_command(), delay_s, signal_number)
        # The window settles where one command in six ends first, on any machine.
        window_s *= 1.05 if report is None else 0.78
        stopped += report is None
        workload.note(report or ())
        _check_and_maybe_recover(workload)
    workload.recover()
    workload.check()
    return stopped


def _check_and_maybe_recover(workload):
    workload.check()
    if workload.random.random() < 0.4:  # Else the next fault may strike the recovery itself.
        workload.recover()


def _run_and_signal(command, delay_s, signal_number):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        code = 1
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.write(writing, b"\n")
            os.write(writing, json.dumps(command()).encode())
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            code = 0
        except KeyboardInterrupt:
            code = 130
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    os.close(writing)
    with open(reading, "rb") as pipe:
        pipe.readline()
        time.sleep(delay_s)
        os.kill(child, signal_number)
        report = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 130, -signal.SIGKILL), f"the writer ended with {code}"
    return json.loads(report) if report else None
