"""Timing whole processes, and printing what was measured."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RALPH_CAS = str(Path(sys.executable).with_name("ralph-cas"))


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
    return Timing(statistics.median(t.seconds for t in timings), max(t.peak_mb for t in timings))


def write_random(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for offset in range(0, size, 1 << 20):
            file.write(os.urandom(min(1 << 20, size - offset)))


def disk_mb(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


def discard(folder):
    """Remove a folder, and let the disk finish with it before the next timing."""
    shutil.rmtree(folder)
    os.sync()


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
