"""One call: beside the peers, as history grows, and on a very large file."""

import json
import os
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from .measure import CHOSEN, RALPH_CAS, discard, median, print_table, timed, turns, write_random
from .peers import OURS, Tool, peers

TAKE_BYTES = 4 << 20
ENTRY = json.dumps({"text": "warmer light"})
# It puts each file that its input names, and prints the seconds that this took.
_THROUGH_API = """
import cas, sys, time
project = cas.open(".")
for path in sys.stdin:
    start = time.perf_counter()
    project.put(path.rstrip(), "scene")
    print(time.perf_counter() - start, flush=True)
"""
_GROW = Path(__file__).with_name("grow.py")
_API = Tool("ralph-cas, Python API", OURS.start, "", None)
_IMPORTS = Tool("importing the libraries alone", "true", "", None)


def run(folder, scale, runs):
    takes = [folder / f"takes/{number}.bin" for number in range(5 * runs + 1)]
    for take in takes:
        write_random(take, TAKE_BYTES)
    if CHOSEN.has_case("put"):
        _one_put(folder / "run", takes)
    if CHOSEN.has_case("growth"):
        _as_history_grows(folder, takes, scale)
    if CHOSEN.has_case("memory"):
        _memory(folder / "run", int(4e9 * scale))


def _one_put(folder, takes):
    tools = [_API, OURS, *peers(), _IMPORTS]
    places = {tool.name: folder / str(number) for number, tool in enumerate(tools)}
    envs = {tool.name: tool.prepare(places[tool.name]) for tool in tools}
    api = subprocess.Popen(
        [sys.executable, "-c", _THROUGH_API],
        cwd=places[_API.name] / "work",
        env=os.environ | envs[_API.name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def put(tool, take):
        os.sync()  # So that no tool waits for what another left unwritten.
        if tool is _API:
            print(take, file=api.stdin, flush=True)
            return float(api.stdout.readline())
        command = {
            OURS.name: [RALPH_CAS, "put", take, "--slot", "scene"],
            _IMPORTS.name: [sys.executable, "-c", "import blake3, msgspec, typer"],
        }.get(tool.name, f"cp {shlex.quote(str(take))} assets/scene.bin && {tool.add} && sync")
        return timed(command, places[tool.name] / "work", envs[tool.name]).seconds

    seconds = defaultdict(list)
    with api:
        for tool in tools:  # Each tool's first call also makes its folders and fills its caches.
            put(tool, takes[0])
        for tool, counts in turns(tools, len(takes) - 1):
            if counts:
                seconds[tool.name].append(put(tool, takes[len(seconds[tool.name]) + 1]))
    discard(folder)
    medians = {tool.name: statistics.median(seconds[tool.name]) for tool in tools}
    rows = [
        [name, f"{s * 1000:.0f} ms", *(f"{s / medians[t.name]:.2f}×" for t in (OURS, _API))]
        for name, s in medians.items()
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
