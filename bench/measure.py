"""Timing whole processes, and printing what was measured."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

RALPH_CAS = str(Path(sys.executable).with_name("ralph-cas"))


@dataclass
class Choices:
    """What the command line narrowed the run to. An empty list of cases or peers means all."""

    cases: list = field(default_factory=list)
    peers: list = field(default_factory=list)
    once: list = field(default_factory=list)
    spent: str | None = None  # Where `discard` leaves small files, if it is not to delete them.

    def has_case(self, case):
        return case in self.cases or not self.cases

    def has_peer(self, name):
        return name.lower() in (*self.peers, *self.once) or not self.peers


CHOSEN = Choices()


def turns(tools, runs):
    """Yields each tool for each run, with whether that run counts.

    The first run is slow whoever makes it, so an extra one comes first and does not count. The
    order is reversed from run to run, so that no tool always follows the same other.
    """
    yield tools[0], False
    for run in range(runs):
        for tool in tools if run % 2 else reversed(tools):
            if run == 0 or tool.name.lower() not in CHOSEN.once:
                yield tool, True


def file_system(folder):
    """The kind of file system that holds a folder, and where it is mounted."""
    listing = ["findmnt", "-n", "-o", "FSTYPE,TARGET", "-T"] if sys.platform == "linux" else ["df"]
    words = subprocess.check_output([*listing, folder], text=True).splitlines()[-1].split()
    return f"{words[0]} at {words[-1]}"


@dataclass
class Timing:
    seconds: float
    peak_mb: float
    output: bytes = b""
    cpu_seconds: float = 0


def timed(command, folder, env=None, codes=(0,), keep_output=False):
    """Run a list of arguments or a line of shell."""
    environment = {**os.environ, **(env or {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            shell=isinstance(command, str),
            stdin=subprocess.DEVNULL,
            stdout=output if keep_output else subprocess.DEVNULL,
            stderr=errors,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert process.returncode in codes, (command, errors.read()[-2000:])
        output.seek(0)
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Timing(seconds, peak_mb, output.read(), usage.ru_utime + usage.ru_stime)


def median(timings):
    seconds = statistics.median(t.seconds for t in timings)
    cpu_seconds = statistics.median(t.cpu_seconds for t in timings)
    return Timing(seconds, max(t.peak_mb for t in timings), cpu_seconds=cpu_seconds)


def write_random(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for offset in range(0, size, 1 << 20):
            file.write(os.urandom(min(1 << 20, size - offset)))


def disk_mb(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


def discard(folder):
    """Remove a folder, and let the disk finish with it before the next timing."""
    if CHOSEN.spent:
        subprocess.run(["find", folder, "-type", "f", "-size", "+128k", "-delete"], check=True)
        os.rename(folder, tempfile.mkdtemp(dir=CHOSEN.spent))
    else:
        shutil.rmtree(folder)
    os.sync()


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
