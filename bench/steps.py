"""The hook, `history` and `undo` as steps gather."""

import statistics
from collections import defaultdict

import cas

from .measure import RALPH_CAS, print_table, timed

FILES = 20
COMMANDS = {
    "hook after one edit": ["hook"],
    "idle hook": ["hook"],
    "history --tail 20": ["history", "--tail", "20"],
    "undo": ["undo"],
}


def edit(root, number):
    (root / f"f{number % FILES}.py").write_text(f"line {number}\n" + "some text here\n" * 300)


def make_project(root, steps):
    root.mkdir()
    timed(["git", "init", "-q"], root)
    for number in range(FILES):
        edit(root, number)
    timed([RALPH_CAS, "adopt"], root)
    project = cas.Project(root)
    for number in range(FILES, FILES + steps):
        edit(root, number)
        project.snapshot()


def measure(projects, runs):
    """The projects take turns, so that a slow moment of the machine falls on all alike."""
    seconds = defaultdict(list)
    for turn in range(5 * runs + 1):
        for steps, root in projects.items():
            edit(root, -1 - turn)
            env = {"CLAUDE_PROJECT_DIR": str(root)}
            for name, words in COMMANDS.items():
                seconds[name, steps].append(timed([RALPH_CAS, *words], root, env).cpu_seconds)
    rows = []
    for name in COMMANDS:
        few, many = (1000 * statistics.median(seconds[name, steps][1:]) for steps in projects)
        rows.append([name, f"**{many / few:.2f}×**", f"{few:.0f}", f"{many:.0f}"])
    header = ["Work", "Growth", *(f"CPU at {steps:,} steps, ms" for steps in projects)]
    print_table("As steps gather", header, rows)


def run(folder, scale, runs):
    projects = {steps: folder / str(steps) for steps in (100, max(101, round(10_000 * scale)))}
    for steps, root in projects.items():
        make_project(root, steps)
    measure(projects, runs)
