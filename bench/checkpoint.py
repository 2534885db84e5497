"""The hook on a real source tree, beside a checkpoint in a separate git directory.

Both tools work on one tree, and take turns at going first. The large tree is made of copies of the
small one, and a last line gives the files of each copy bytes of their own.
"""

import json
import os
import shlex
import shutil
import statistics
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

import cas

from .measure import CHOSEN, RALPH_CAS, print_table, timed

FILES, MANY_FILES = 2400, 100_000
IDLE, EDIT, FIRST = "nothing changed", "after one edit", "first capture"
GOALS = {IDLE: 1.25, EDIT: 2, FIRST: 0.33}
CHECKPOINT = "git add -A && git -c user.name=bench -c user.email= commit -q --allow-empty -m step"

# The least that a Python program with our libraries must do. Each is given a list of the paths.
ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
LIBRARIES = f"import blake3, msgspec, {ZSTD} as zstd"
LOOK = """
import os, sys
for path in open(sys.argv[1]).read().split("\\0"):
    os.lstat(path)
"""
STORE = """
import os, sys
with open(sys.argv[1] + ".pack", "wb") as pack:
    for path in filter(os.path.isfile, open(sys.argv[1]).read().split("\\0")):
        data = open(path, "rb").read()
        pack.write(blake3.blake3(data).digest() + zstd.compress(data, 3))
    pack.flush()
    os.fsync(pack.fileno())
os.remove(pack.name)
"""
FLOORS = {IDLE: LOOK, EDIT: LIBRARIES + LOOK, FIRST: LIBRARIES + STORE}


def source_files(count):
    """The first files of Python's standard library, without those that are compiled."""
    library = Path(sysconfig.get_path("stdlib"))
    names = sorted(path.relative_to(library) for path in library.rglob("*") if path.is_file())
    own = (name for name in names if name.parts[0] != "site-packages")
    kept = [name for name in own if name.suffix not in (".pyc", ".so", ".a")][:count]
    return [(name, (library / name).read_bytes()) for name in kept]


def make_tree(root, sources, count):
    for number in range(count):
        copy, at = divmod(number, len(sources))
        name, data = sources[at]
        path = root / f"copy-{copy}" / name if copy else root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data + b"# copy %d\n" % copy if copy else data)


class Trial:
    def __init__(self, folder, sources, count):
        self.folder, self.root = folder, folder / "tree"
        make_tree(self.root, sources, count)
        self.edited = min(self.root.glob("*.py"))
        paths = (str(path.relative_to(self.root)) for path in self.root.rglob("*"))
        (folder / "paths").write_text("\0".join(paths))
        timed(["git", "init", "-q"], self.root)
        self.env = {"CLAUDE_PROJECT_DIR": str(self.root), "XDG_DATA_HOME": str(folder / "data")}
        self.git = {"GIT_DIR": str(folder / "checkpoints"), "GIT_WORK_TREE": str(self.root)}
        self.timings = defaultdict(list)

    def first_capture(self, turn):
        for kept in (self.root / ".ralph-cas", self.folder / "checkpoints", self.folder / "data"):
            shutil.rmtree(kept, ignore_errors=True)
        timed("git init -q && git config gc.auto 0", self.root, self.git)
        (self.folder / "checkpoints/info").mkdir(exist_ok=True)
        (self.folder / "checkpoints/info/exclude").write_text("/.ralph-cas\n")
        self._compare(FIRST, turn, [RALPH_CAS, "adopt"])

    def tool_call(self, turn):
        """The hooks around an edit, with the events that Claude Code sends."""
        self._compare(IDLE, turn, self._hook("PreToolUse", turn))
        with open(self.edited, "a") as file:
            file.write(f"# {turn}\n")
        self._compare(EDIT, turn, self._hook("PostToolUse", turn))

    def _hook(self, name, turn):
        event = {
            "hook_event_name": name,
            "session_id": "bench",
            "tool_use_id": str(turn),
            "cwd": str(self.root),
            "tool_name": "Edit",
            "tool_input": {"file_path": str(self.edited)},
        }
        (given := self.folder / "event").write_text(json.dumps(event))
        return f"exec {shlex.quote(RALPH_CAS)} hook < {shlex.quote(str(given))}"

    def _compare(self, work, turn, ours):
        floor = [sys.executable, "-P", "-c", FLOORS[work], self.folder / "paths"]
        tools = [("ours", ours, self.env), ("git", CHECKPOINT, self.git), ("floor", floor, {})]
        for name, command, env in tools[:: -1 if turn % 2 else 1]:
            os.sync()  # Or one tool's sync would wait for what another left unwritten.
            self.timings[work, name].append(timed(command, self.root, env))

    def row(self, work):
        wall, cpu = (
            [_median_ms(self.timings[work, name], field) for name in ("ours", "git", "floor")]
            for field in ("seconds", "cpu_seconds")
        )
        ratios = (f"**{ours / git:.2f}×**" for ours, git, _ in (wall, cpu))
        times = (f"{one:,.0f} / {other:,.0f}" for one, other in zip(wall, cpu, strict=True))
        return [work, GOALS[work], *ratios, f"{cpu[2] / cpu[1]:.2f}×", *times]


def _median_ms(timings, field):
    """The first of several runs is left out, since it is slow whoever makes it."""
    return 1000 * statistics.median(getattr(each, field) for each in timings[1:] or timings)


def measure(folder, sources, count, captures, calls):
    trial = Trial(folder, sources, count)
    for turn in range(captures):
        trial.first_capture(turn)
    for turn in range(calls):
        trial.tool_call(turn)
    steps = cas.open(trial.root).history(tail=calls)
    assert [step.by for step in steps] == ["Edit"] * calls, "the hook did not record every edit"
    header = ["Work", "Goal, times git", "Wall", "CPU", "Floor, CPU"]
    header += (f"{name}, wall / CPU ms" for name in ("ralph-cas", "git", "Floor"))
    print_table(f"Beside a git checkpoint, on {count:,} files", header, map(trial.row, GOALS))
    shutil.rmtree(folder)


def run(folder, scale, runs):
    sources = source_files(max(1, round(FILES * scale)))
    if CHOSEN.has_case("small"):
        measure(folder / "small", sources, len(sources), runs + 1, 4 * runs + 1)
    if CHOSEN.has_case("large"):  # Its first capture takes a minute with both tools, so runs once.
        measure(folder / "large", sources, max(1, round(MANY_FILES * scale)), 1, runs + 2)
    if "import re" in Path(RALPH_CAS).read_text():
        print("\nThis pip's launcher imports `re`, which the idle hook does not need.")
