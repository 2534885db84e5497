"""One call: beside the peers, as history grows, and on a very large file."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from .measure import RALPH_CAS, Timing, discard, median, print_table, timed, write_random
from .peers import OURS, peers

TAKE_BYTES = 4 << 20
ENTRY = json.dumps({"text": "warmer light"})
_THROUGH_API = """
import cas, sys, time
project = cas.open(".")
for path in sys.argv[1:]:
    start = time.perf_counter()
    project.put(path, "scene")
    print(time.perf_counter() - start)
"""
_GROW = Path(__file__).with_name("grow.py")


def run(folder, scale, runs):
    takes = [folder / f"takes/{number}.bin" for number in range(5 * runs + 1)]
    for take in takes:
        write_random(take, TAKE_BYTES)
    _one_put(folder / "run", takes)
    _as_history_grows(folder, takes, scale)
    _memory(folder / "run", int(4e9 * scale))


def _one_put(folder, takes):
    results = {}
    for tool in (OURS, *peers()):
        env, work = tool.prepare(folder), folder / "work"
        commands = (
            [RALPH_CAS, "put", take, "--slot", "scene"]
            if tool is OURS
            else f"cp {shlex.quote(str(take))} assets/scene.bin && {tool.add} && sync"
            for take in takes
        )
        results[tool.name] = median([timed(command, work, env) for command in commands][1:])
        discard(folder)
    folder.mkdir()
    printed = subprocess.check_output([sys.executable, "-c", _THROUGH_API, *takes], cwd=folder)
    api = median([Timing(float(line), 0) for line in printed.split()[1:]]).seconds
    floor = [sys.executable, "-c", "import blake3, filelock, msgspec, typer"]
    results["importing the libraries alone"] = median([timed(floor, folder) for _ in takes])
    discard(folder)
    ours = results[OURS.name].seconds
    rows = [
        [name, f"{t.seconds * 1000:.0f} ms", f"{t.seconds / ours:.1f}×", f"{t.seconds / api:.1f}×"]
        for name, t in {"ralph-cas, Python API": Timing(api, 0), **results}.items()
    ]
    print_table("One 4 MiB put", ["Tool", "Time", "Against our command", "Against our API"], rows)


def _as_history_grows(folder, takes, scale):
    many = int(100_000 * scale)
    sizes = [(100, 0), (many // 10, 0), (many, 0), (100, many)]
    projects = [folder / f"history-{number}" for number in range(len(sizes))]
    for project, size in zip(projects, sizes, strict=True):
        project.mkdir()
        timed([sys.executable, _GROW, *map(str, size)], project)
    timed("sync", folder)
    puts, logs = ({project: [] for project in projects} for _ in range(2))
    for take in takes:  # In turn, so that a slow moment of the machine falls on all alike.
        for project in projects:
            puts[project].append(timed([RALPH_CAS, "put", take, "--slot", "scene"], project))
            logs[project].append(timed([RALPH_CAS, "log", "user-prompt", ENTRY], project))
    rows = []
    for project, (versions, appends) in zip(projects, sizes, strict=True):
        cells = []
        for timings in (puts, logs):
            now, first = median(timings[project]), median(timings[projects[0]])
            cells.append(f"{now.seconds * 1000:.0f} ms, {now.seconds / first.seconds:.2f}×")
        check = timed([RALPH_CAS, "verify"], project)
        peak = median(puts[project] + logs[project]).peak_mb
        history = f"{versions:,} versions, {appends:,} appends"
        rows.append(
            [history, *cells, f"{peak:.0f} MB", f"{check.seconds:.1f} s, {check.peak_mb:.0f} MB"]
        )
        discard(project)
    print_table("As history grows", ["History", "put", "log", "Their memory", "verify"], rows)


def _memory(folder, size):
    write_random(folder / "large.bin", size)
    commands = (["put", "large.bin", "--move"], ["verify"], ["get", "large"])
    rows = [[c[0], f"{timed([RALPH_CAS, *c], folder).peak_mb:.0f} MB"] for c in commands]
    discard(folder)
    print_table(f"Memory for a file of {size / 1e9:.1f} GB", ["Command", "Peak"], rows)
