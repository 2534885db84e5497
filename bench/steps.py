"""Everyday commands, and the memory of the others, as steps and takes gather."""

import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from .measure import RALPH_CAS, median, print_table, timed

FEW = 100
# Each gives the arguments of grow.py for a history of that length.
SHAPES = {
    "steps, each a version of one of 20 files": lambda count: (0, 0, count),
    "takes, ten to a slot, each a working file": lambda count: (count, 0, 20),
}
WHOLE = ("push", "verify", "status", "snapshot", "ls", "du", "repair", "audit")
_GROW = Path(__file__).with_name("grow.py")
_SLOW_SECONDS = 1


def build(root, arguments):
    root.mkdir()
    timed(["git", "init", "-q"], root)
    timed([sys.executable, _GROW, *map(str, arguments)], root)
    timed([RALPH_CAS, "remote", "add", "disk", f"{root}-remote"], root)
    # This comes first, as the later commands should find a remote that lacks only their own work.
    return {name: timed([RALPH_CAS, name], root) for name in WHOLE}


def everyday(root):
    """Each piece of work and its command. What a command needs is done just before it is given."""
    start = datetime.now(UTC).isoformat()
    (take := root.with_name("take.bin")).write_bytes(os.urandom(4 << 20))
    yield "put of 4 MiB", ["put", take, "--slot", "scene"]
    with open(root / "f1.py", "a") as file:
        file.write(f"# {start}\n")
    yield "hook after one edit", ["hook"]
    yield "undo", ["undo"]
    yield "status", ["status"]
    yield "history --tail 20", ["history", "--tail", "20"]
    yield "history --since", ["history", "--since", start]
    yield "history PATH, which few steps touched", ["history", "assets/scene.bin"]


def compare(few, many, runs):
    """The two take turns, so that a slow moment of the machine falls on both alike."""
    timings = defaultdict(lambda: {few: [], many: []})
    for turn in range(3 * runs + 1):
        for root in (few, many) if turn % 2 else (many, few):
            for name, words in everyday(root):
                earlier = timings[name][root]
                if not (earlier[1:] and earlier[-1].seconds > _SLOW_SECONDS):
                    env = {"CLAUDE_PROJECT_DIR": str(root)}
                    earlier.append(timed([RALPH_CAS, *words], root, env))
    for name, by_root in timings.items():
        small, large = (median(each[1:]) for each in by_root.values())
        yield [
            name,
            f"**{large.seconds / small.seconds:.2f}×**",
            f"{large.cpu_seconds / small.cpu_seconds:.2f}×",
            f"{1000 * small.seconds:.0f}",
            f"{1000 * large.seconds:.0f}",
            f"{large.peak_mb:.0f}",
        ]


def run(folder, scale, runs):
    count = max(2 * FEW, round(100_000 * scale))
    sizes = {
        folder / f"{shape.partition(',')[0]}-{each}": arguments(each)
        for each in (count, FEW)
        for shape, arguments in SHAPES.items()
    }
    with ThreadPoolExecutor(len(SHAPES)) as pool:  # Neither CPU time nor memory suffers by it.
        whole = list(pool.map(build, sizes, sizes.values()))[: len(SHAPES)]
    rows = [
        [name, *(f"{each[name].peak_mb:.0f} MB, {each[name].cpu_seconds:.1f} s" for each in whole)]
        for name in WHOLE
    ]
    print_table(f"Peak memory and CPU at {count:,}", ["Command", *SHAPES], rows)
    os.sync()
    roots = list(sizes)
    for shape, many, few in zip(SHAPES, roots, roots[len(SHAPES) :], strict=False):
        header = ["Work", "Growth", "Of CPU", f"At {FEW}, ms", f"At {count:,}, ms", "Peak MB"]
        print_table(f"At {count:,} {shape}", header, list(compare(few, many, runs)))
