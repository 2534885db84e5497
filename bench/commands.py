"""Every command, by the command line and the API, at one size and at ten times it."""

import json
import random
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .measure import RALPH_CAS, discard, median, print_table, timed

CALL = {"provider": "fal", "endpoint": "e", "kind": "image", "input": {}, "status": "ok"}
SECRET = "a-made-up-secret"
# Ten times the size may cost this many times the CPU, less start-up, before it is pointed out.
_LINEAR_UP_TO = 15
# Below this, start-up varies by more than the work takes.
_MEASURABLE_SECONDS = 0.03
_GROW = Path(__file__).with_name("grow.py")
_TIMED = """
import cas, time
p = cas.open(".")
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


class Command(NamedTuple):
    words: str  # STEP stands for the latest step.
    api: str | None = None  # The Python that does the same, where that can be run again after it.
    before: str | None = None  # A line of shell that gives it something to do.


_EDIT_ALL = "find src -type f | while read -r f; do echo edited >> $f; done"
COMMANDS = [
    Command("adopt"),
    Command("snapshot", "p.snapshot()", before=_EDIT_ALL),
    Command("diff --step STEP"),
    Command("hook", before="echo more >> BRIEF.md"),
    Command("status", "p.status()"),
    Command("put BRIEF.md --slot s", "p.put(b'new', 's.md')"),
    Command("promote s v1", "p.promote('s', 2)"),
    Command("tag s@v1 best", "p.tag('s@v2', 'next')"),
    Command("log generation CALL", f"p.log('generation', {CALL})"),
    Command("log", "list(p.read_log())"),
    Command("timeline", "list(p.timeline())"),
    Command("cost --by outcome", "p.cost('outcome')"),
    Command("ls", "p.ls()"),
    Command("show s", "p.show('s')"),
    Command("get s@v1", "p.get('s@v1')"),
    Command("diff s@v1 s@v2", "p.diff('s@v1', 's@v2')"),
    Command("find png", "p.find('png')"),
    Command("track '*.txt'", "p.track('*.csv')"),
    Command("run -- true"),
    Command("undo", before="rm -rf assets src"),
    Command("mv assets/all assets/moved"),
    Command("rm assets/moved"),
    Command("history", "p.history()"),
    Command("history assets", "p.history('assets')"),
    Command("verify", "p.verify()"),
    Command("audit", "p.audit()"),
    Command("du", "p.du()"),
    Command("projects"),
    Command("remote add disk ../remote"),
    Command("push", "p.push()"),
    Command("clone ../remote ../clone"),
    Command("undo --to 1"),
    Command("pull", "p.pull()"),
    Command("repair", "p.repair()", before="rm -rf assets"),
    Command("restore .", "p.restore('.')", before="rm -rf src"),
    Command("redact --yes < ../secret"),
    Command("purge --rejected --yes"),
    Command("purge . --keep-last 1 --yes"),
]


class Shape(NamedTuple):
    files: dict[str, str]
    calls: Sequence[dict] = (CALL,)
    steps: int = 0


def _many_takes(count):
    files = {f"assets/s.v{number}.png": str(number) for number in range(1, count)}
    return Shape(files, [CALL | {"output": {"local": "assets/s.png"}, "cost_usd": 0.1}] * count)


def _deep_folders(count):
    deep = "/".join("folder" for _ in range(40))
    return Shape({f"assets/all/{n % 50}/{deep}/{n}.png": str(n) for n in range(count)})


def _duplicates(count):
    return Shape({f"assets/all/{number}.png": "same" for number in range(count)})


def _huge_lines(count):
    return Shape({}, [CALL | {"input": {"image": "data:," + "A" * 2_000_000}}] * (count // 100))


def _source_files(count):
    return Shape({f"src/module_{n}.py": f"number = {n}\n" * 20 for n in range(count)})


def _numbered_files(count):
    text = random.Random(0).randbytes(35_000).hex()
    return Shape({f"src/run-{number}.csv": f"{number},{text}\n" for number in range(count // 5)})


SHAPES = {
    "takes in one slot": _many_takes,
    "slots 40 folders deep": _deep_folders,
    "equal slots": _duplicates,
    "2 MB log lines (a hundredth as many)": _huge_lines,
    "tracked files in one folder": _source_files,
    "numbered files of 70 kB (a fifth as many)": _numbered_files,
    "steps": lambda count: Shape({}, steps=count),
}


def run(folder, scale, runs):
    counts = [int(500 * scale), int(5000 * scale)]
    start_up = median([timed([RALPH_CAS, "--version"], folder) for _ in range(5)]).cpu_seconds
    cells, steep = defaultdict(list), []
    for title, shape in SHAPES.items():
        small = _time_all(folder / "run", shape(counts[0]), with_api=False)
        for words, (large, api) in _time_all(folder / "run", shape(counts[1])).items():
            cell = f"{small[words][0].seconds:.2f}, {large.seconds:.2f}"
            cells[words].append(cell + ("" if api is None else f"; API {api:.2f}"))
            few, many = (each.cpu_seconds - start_up for each in (small[words][0], large))
            if (growth := many / max(few, _MEASURABLE_SECONDS)) > _LINEAR_UP_TO:
                steep.append([f"`{words}`", title, f"{growth:.0f}×"])
    title = f"Seconds at {counts[0]:,} and at {counts[1]:,}, then by the API at the latter"
    print_table(title, ["Command", *SHAPES], [[f"`{c}`", *row] for c, row in cells.items()])
    title = f"Where the CPU beyond start-up grew more than {_LINEAR_UP_TO} times"
    print_table(title, ["Command", "Shape", "Growth"], steep or [["none", "", ""]])


def _build(root, shape):
    root.mkdir(parents=True)
    if shape.steps:
        timed([sys.executable, _GROW, "0", "0", str(shape.steps)], root)
    calls = [*shape.calls, CALL | {"input": {"prompt": SECRET}}]
    log = "".join(json.dumps({"timestamp": "2026-06-01T09:00:00.000Z", **c}) + "\n" for c in calls)
    usual = {"assets/s.png": "now", "assets/all/one.png": "1", "src/one.py": "1", "BRIEF.md": "1"}
    others = {"logs/generations.jsonl": log, "../secret": SECRET}
    for path, text in (shape.files | usual | others).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def _time_all(folder, shape, with_api=True):
    _build(root := folder / "project", shape)
    times = {}
    for words, code, before in COMMANDS:
        if before:
            timed(before, root)
        line, api_seconds = words.replace("CALL", shlex.quote(json.dumps(CALL))), None
        if "STEP" in line:
            latest = timed([RALPH_CAS, "history", "--tail", "1", "--json"], root, keep_output=True)
            line = line.replace("STEP", str(json.loads(latest.output)["step"]))
        timing = timed(f"exec {shlex.quote(RALPH_CAS)} {line}", root)
        if code and with_api:
            command = [sys.executable, "-W", "ignore", "-c", _TIMED.format(code)]
            api_seconds = float(subprocess.check_output(command, cwd=root))
        times[words] = timing, api_seconds
    discard(folder)
    return times
