"""Striking a workload with injected faults and real signals, and counting those that landed."""

import json
import os
import random
import signal
import time
import traceback
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count as count_from
from unittest import mock

from cas.store import disk, files

from .faulty_disk import STEPS, WRITE_FAULTS, FaultyDisk
from .power import random_outage
from .workload import Workload, attempt

POWER, POWER_AFTER = "power loss", "power loss just after a command"
# The last two write half of the bytes first.
INJECTED = (POWER, "crash", "ENOSPC", "EIO", *WRITE_FAULTS)
_SHARES = (6, 3, 2, 2, 1, 1)
_STEPS_AT_A_GUESS = 80
_CAPTURES = ("snapshot", "hook")


@dataclass
class Tally:
    struck: Counter = field(default_factory=Counter)  # By (operation, fault).
    met: Counter = field(default_factory=Counter)  # What else the run came across.
    furthest: Counter = field(default_factory=Counter)  # By operation, the last step struck.
    # By operation, the number of disk steps in each run that no fault stopped.
    lengths: dict = field(default_factory=lambda: defaultdict(list))

    def add(self, other):
        self.struck += other.struck
        self.met += other.met
        self.furthest |= other.furthest
        for kind, lengths in other.lengths.items():
            self.lengths[kind] += lengths


class _Run:
    """One project. `lengths` are those of an earlier `Tally`, and tell where commands end."""

    def __init__(self, workload, lengths):
        self.workload, self.tally, self._lengths = workload, Tally(), lengths or {}
        self.chance, self.diary = workload.random, []

    def aim(self, job):
        """Any step of such a command. Some lie past its end, so that work gets done too."""
        known = [*self._lengths.get(job.kind, ()), *self.tally.lengths[job.kind]]
        length = self.chance.choice(known or [_STEPS_AT_A_GUESS])
        # Now and then the aim is much further, for a run that is longer than any seen so far.
        return int(self.chance.random() * length * (2 if self.chance.random() < 0.1 else 1.15))

    def conclude(self, job, ending, fault, at, *, is_thinning):
        """`fault` is None if the command ended before it could be struck at the step `at`."""
        workload, met = self.workload, self.workload.shared.reader.met
        self.diary.append(f"{job.copy.top.name}: {job.kind}, {fault} at {at}: {ending}"[:200])
        merges = met["merged packs"]
        workload.conclude(job, *ending, was_struck=fault is not None)
        if fault is None:
            self.tally.met[f"commands that were {ending[0]}"] += 1
            return
        kind = job.kind
        if kind.startswith(_CAPTURES):
            kind = "compaction" if met["merged packs"] > merges else kind
            kind = "thinning" if is_thinning else kind
        self.tally.struck[kind, fault] += 1
        self.tally.furthest[kind] = max(self.tally.furthest[kind], at + 1)
        job.copy.check_through_the_product(self.chance, 2)
        # Else the next fault may strike the recovery itself.
        if self.chance.random() < 0.3 and not job.copy.is_cloning:
            self.diary.append("    and recovered")
            job.copy.recover()

    @contextmanager
    def to_the_end(self):
        try:
            yield
            self.diary.append("the last checks")
            self.workload.finish()
        except Exception as error:
            error.add_note("\n".join(self.diary))
            raise
        self.tally.met += self.workload.shared.reader.met


def _starts_thinning(step, arguments):
    """In a snapshot, only a thinning writes the list of content that is absent on purpose."""
    return step == "rename" and arguments[1].endswith("/vault/local.json")


@contextmanager
def _simulated_disk(base, seed):
    with (
        # The store's random names decide what a power loss takes, so the seed must fix them too.
        mock.patch("os.urandom", random.Random(seed).randbytes),
        # Threads would take their steps in another order each time. The kills keep them.
        mock.patch("cas.remote.transfers.AT_ONCE", 1),
        # The platter holds every file open, and each command would search them all for a database.
        mock.patch.object(files, "locked_here", set),
        FaultyDisk(base) as faulty,
    ):
        yield faulty


def inject_faults(base, seed, count, lengths=None):
    """Strike one project with `count` faults."""
    with _simulated_disk(base, seed) as faulty:
        run = _Run(Workload(base, seed), lengths)
        run.workload.platter = faulty.platter
        faulty.platter.sync_all()
        with run.to_the_end():
            while run.tally.struck.total() < count:
                _inject(run, faulty, run.workload.next_job())
    return run.tally


def _inject(run, faulty, job):
    (fault,), at = run.chance.choices(INJECTED, _SHARES), run.aim(job)
    ending, seen = ("stopped", None), {"thinning": False, "at": at}

    def is_due(step, arguments):
        seen["thinning"] |= _starts_thinning(step, arguments)
        seen["at"] = len(faulty.steps) - 1
        return seen["at"] >= at and (step == "write" or fault not in WRITE_FAULTS)

    with faulty.failing("crash" if fault == POWER else fault, is_due):
        ending = attempt(job)
    was_struck, faulty.struck = faulty.struck, False
    if not was_struck and ending[0] == "done":
        run.tally.lengths[job.kind].append(len(faulty.steps))
    changed = faulty.platter.cut_power(random_outage(run.chance.random())) if fault == POWER else ()
    if fault == POWER and not was_struck:
        run.tally.met[POWER_AFTER] += 1
        run.diary.append(f"    with a {POWER_AFTER}:")
    run.conclude(
        job, ending, fault if was_struck else None, seen["at"], is_thinning=seen["thinning"]
    )
    for copy in run.workload.copies:
        is_checked = copy is job.copy and was_struck
        if not is_checked and any(path.startswith(f"/{copy.top.name}/") for path in changed):
            copy.check()
            copy.check_through_the_product(run.chance, 2)


def measure_lengths(base, seed, commands):
    """How many disk steps the commands of one project take, with no fault."""
    with _simulated_disk(base, seed) as faulty:
        workload, tally = Workload(base, seed), Tally()
        for _ in range(commands):
            job = workload.next_job()
            with faulty.failing(None, None):
                ending = attempt(job)
            tally.lengths[job.kind] += [len(faulty.steps)] if ending[0] == "done" else []
            workload.conclude(job, *ending, was_struck=False)
    return tally


def kill_writers(base, seed, count, signal_number=signal.SIGKILL, lengths=None):
    """Signal real processes until `count` of them have been stopped before they could report."""
    run = _Run(Workload(base, seed), lengths)
    with run.to_the_end():
        while run.tally.struck.total() < count:
            job = run.workload.next_job()
            at, delay_s = run.aim(job), run.chance.uniform(0, 0.0003)
            ending, is_thinning = _run_and_signal(job, at, delay_s, signal_number)
            name = signal.Signals(signal_number).name if ending[0] == "stopped" else None
            run.conclude(job, ending, name, at, is_thinning=is_thinning)
    return run.tally


def _run_and_signal(job, at, delay_s, signal_number):
    """The child says when it has reached the step `at`, and runs on until the signal lands."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        _be_the_writer(job, at, writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        is_thinning = pipe.readline() == b"thinning\n"
        time.sleep(delay_s)
        os.kill(child, signal_number)
        report = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 130, -signal.SIGKILL), f"the writer ended with {code}"
    ending = json.loads(report) if report else ("stopped", None)
    # The hook catches a Ctrl-C, and exits 1 with no word.
    return ("stopped", None) if ending == ["failed", ""] else ending, is_thinning


def _be_the_writer(job, at, pipe):
    numbers, code, cue = count_from(), 1, [b"\n"]

    def step(name, real, *arguments):
        if cue and _starts_thinning(name, arguments):
            cue[0] = b"thinning\n"
        if next(numbers) == at:
            os.write(pipe, cue.pop())
        return real(*arguments)

    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for name in STEPS:
            setattr(disk, name, partial(step, name, getattr(disk, name)))
        ending = attempt(job)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.write(pipe, b"".join(cue) + json.dumps(ending).encode())
        code = 0
    except KeyboardInterrupt:
        code = 130
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)
