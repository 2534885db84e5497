"""The hook on a real source tree, beside a checkpoint in a separate git directory."""

import shutil
import statistics
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

from .measure import RALPH_CAS, print_table, timed

FILES = 2400
HOOK = [RALPH_CAS, "hook"]
CHECKPOINT = "git add -A && git -c user.name=bench -c user.email= commit -q --allow-empty -m step"
# What the hook must load before it can do anything: to compare stamps, and to record a change.
IDLE_FLOOR = [sys.executable, "-c", "import json"]
WORKING_FLOOR = [sys.executable, "-c", "import json, blake3, filelock, msgspec"]


def copy_tree(to, count):
    """The first files of Python's standard library, without those that are compiled."""
    library = Path(sysconfig.get_path("stdlib"))
    names = sorted(path.relative_to(library) for path in library.rglob("*") if path.is_file())
    own = (name for name in names if name.parts[0] != "site-packages")
    for name in [name for name in own if name.suffix not in (".pyc", ".so", ".a")][:count]:
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library / name, to / name)


def run(folder, scale, runs):
    ours, theirs = folder / "ours", folder / "theirs"
    for root in (ours, theirs):
        copy_tree(root, max(1, round(FILES * scale)))
    edited = min(path.relative_to(ours) for path in ours.glob("*.py"))
    count = sum(path.is_file() for path in ours.rglob("*"))
    git = {"GIT_DIR": str(folder / "checkpoints"), "GIT_WORK_TREE": str(theirs)}
    timed("git init -q && git config gc.auto 0", theirs, git)
    timed(["git", "init", "-q"], ours)
    tools = {
        "hook": lambda: timed(HOOK, ours, {"CLAUDE_PROJECT_DIR": str(ours)}),
        "git": lambda: timed(CHECKPOINT, theirs, git),
    }
    timings = defaultdict(list)
    timings["first capture", "hook"].append(timed([RALPH_CAS, "adopt"], ours))
    timings["first capture", "git"].append(tools["git"]())
    for turn in range(5 * runs + 1):
        for name, root in (("hook", ours), ("git", theirs))[:: 1 if turn % 2 else -1]:
            with open(root / edited, "a") as file:
                file.write(f"# {turn}\n")
            timings["after one edit", name].append(tools[name]())
            timings["nothing changed", name].append(tools[name]())
        timings["after one edit", "floor"].append(timed(WORKING_FLOOR, folder))
        timings["nothing changed", "floor"].append(timed(IDLE_FLOOR, folder))
    rows = []
    for work in ("nothing changed", "after one edit", "first capture"):
        hook, peer, floor = (_cpu_ms(timings[work, name]) for name in (*tools, "floor"))
        cells = (f"{ms:,.0f}" if ms else "" for ms in (hook, peer, floor))
        rows.append([work, f"**{hook / peer:.1f}×**", *cells])
    header = ["Work", "Times git's CPU", "ralph-cas, ms", "git, ms", "Python and libraries, ms"]
    print_table(f"Beside a git checkpoint, on {count:,} source files", header, rows)


def _cpu_ms(timings):
    """The first of several runs is left out, since it is slow whoever makes it."""
    return 1000 * statistics.median([each.cpu_seconds for each in timings[1:] or timings] or [0])
