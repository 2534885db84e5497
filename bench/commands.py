"""Every command, by the command line and the API, at one size and at ten times it."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict

from .measure import RALPH_CAS, discard, print_table, timed

CALL = {"provider": "fal", "endpoint": "e", "kind": "image", "input": {}, "status": "ok"}
# Each with the Python that does the same, where that can be run again after the command.
COMMANDS = [
    (["adopt"], None),
    (["snapshot"], "p.snapshot()"),
    (["put", "BRIEF.md", "--slot", "s"], "p.put(b'new', 's.md')"),
    (["promote", "s", "v1"], "p.promote('s', 2)"),
    (["tag", "s@v1", "best"], "p.tag('s@v2', 'next')"),
    (["log", "generation", json.dumps(CALL)], f"p.log('generation', {CALL})"),
    (["log"], "list(p.read_log())"),
    (["timeline"], "list(p.timeline())"),
    (["cost", "--by", "outcome"], "p.cost('outcome')"),
    (["ls"], "p.ls()"),
    (["show", "s"], "p.show('s')"),
    (["get", "s@v1"], "p.get('s@v1')"),
    (["diff", "s@v1", "s@v2"], "p.diff('s@v1', 's@v2')"),
    (["track", "*.txt"], "p.track('*.csv')"),
    (["run", "--", "true"], None),
    (["verify"], "p.verify()"),
    (["audit"], "p.audit()"),
    (["du"], "p.du()"),
    (["remote", "add", "disk", "../remote"], None),
    (["push"], "p.push()"),
    (["clone", "../remote", "../clone"], None),
    (["pull"], "p.pull()"),
    (["repair"], "p.repair()"),
    (["restore", "."], "p.restore('.')"),
    (["purge", "--rejected", "--yes"], None),
]
_TIMED = """
import cas, time
p = cas.open(".")
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def _many_takes(count):
    files = {f"assets/s.v{number}.png": str(number) for number in range(1, count)}
    return files, [CALL | {"output": {"local": "assets/s.png"}, "cost_usd": 0.1}] * count


def _deep_folders(count):
    deep = "/".join("folder" for _ in range(40))
    return {f"assets/{n % 50}/{deep}/{n}.png": str(n) for n in range(count)}, [CALL]


def _duplicates(count):
    return {f"assets/{number}.png": "same" for number in range(count)}, [CALL]


def _huge_lines(count):
    return {}, [CALL | {"input": {"image": "data:," + "A" * 2_000_000}}] * max(count // 100, 1)


SHAPES = {
    "takes in one slot": _many_takes,
    "files 40 folders deep": _deep_folders,
    "equal files": _duplicates,
    "2 MB log lines (a hundredth as many)": _huge_lines,
}


def run(folder, scale, runs):
    counts = [int(500 * scale), int(5000 * scale)]
    cells = defaultdict(list)
    for shape in SHAPES.values():
        small, large = (_time_all(folder / "run", *shape(count)) for count in counts)
        for name, (seconds, api_seconds) in large.items():
            api = "" if api_seconds is None else f"; API {api_seconds:.2f}"
            cells[name].append(f"{small[name][0]:.2f}, {seconds:.2f}{api}")
    title = f"Seconds at {counts[0]:,} and at {counts[1]:,}, then by the API at the latter"
    print_table(title, ["Command", *SHAPES], [[name, *row] for name, row in cells.items()])


def _time_all(folder, files, calls):
    root = folder / "project"
    log = "".join(json.dumps({"timestamp": "2026-06-01T09:00:00.000Z", **c}) + "\n" for c in calls)
    for path, text in (files | {"assets/s.png": "now", "BRIEF.md": "brief"}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    (root / "logs").mkdir()
    (root / "logs/generations.jsonl").write_text(log)
    times = {}
    for arguments, code in COMMANDS:
        if arguments == ["repair"]:
            shutil.rmtree(root / "assets")
        seconds, api_seconds = timed([RALPH_CAS, *arguments], root).seconds, None
        if code:
            command = [sys.executable, "-W", "ignore", "-c", _TIMED.format(code)]
            api_seconds = float(subprocess.check_output(command, cwd=root))
        times[" ".join(arguments[: 2 if arguments[0] == "log" else 1])] = seconds, api_seconds
    discard(folder)
    return times
