"""The Claude Code hook against `ralph-cas --version`, beside a large node_modules/."""

import os
import shutil
import subprocess

from .measure import RALPH_CAS, median, print_table, timed

# Files in the project, and the most that an idle hook may take as a multiple of --version.
SIZES = ((1_000, 1.5), (10_000, 3.0))
HOOK = [RALPH_CAS, "hook"]


def make_project(root, count):
    """A Ralphy project, half slots and half tracked files, with as many again that are ignored."""
    for number in range(count):
        kept = f"assets/{number // 100}/{number}.png" if number % 2 else f"scripts/{number}.ts"
        for name in (kept, f"node_modules/{number // 10}/{number}.js"):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(os.urandom(200))
    (root / "logs").mkdir()
    (root / "logs/generations.jsonl").touch()
    timed([RALPH_CAS, "adopt"], root)


def calls_in_ignored_folders(root, env):
    """Counted during a hook that has a change to record."""
    if not shutil.which("strace"):
        return "needs strace"
    (root / "scripts/0.ts").write_bytes(os.urandom(200))
    command = ["strace", "-f", "-e", "trace=%file", *HOOK]
    trace = subprocess.run(command, cwd=root, env=os.environ | env, input=b"", capture_output=True)
    if b"/scripts/0.ts" not in trace.stderr:
        return "strace failed"
    return trace.stderr.count(b"/node_modules")


def measure(root, runs):
    env = {"CLAUDE_PROJECT_DIR": str(root)}
    journal = root / ".ralph-cas/journal.jsonl"
    for _ in range(2):  # Adopting linked the files, which moved their timestamps.
        timed(HOOK, root, env)
    size = journal.stat().st_size
    pairs = [(timed([RALPH_CAS, "--version"], root), timed(HOOK, root, env)) for _ in range(runs)]
    growth = journal.stat().st_size - size
    edits = []
    for _ in range(runs):
        (root / "scripts/0.ts").write_bytes(os.urandom(200))
        edits.append(timed(HOOK, root, env))
    version, idle, edited = (median(each).seconds for each in (*zip(*pairs, strict=True), edits))
    return version, idle, edited, growth, calls_in_ignored_folders(root, env)


def run(folder, scale, runs):
    rows = []
    for full, limit in SIZES:
        count = max(2, round(full * scale))
        make_project(root := folder / str(full), count)
        version, idle, edited, growth, strays = measure(root, 3 * runs)
        ratios = f"{idle / version:.2f}", limit, f"{edited / version:.2f}"
        rows.append((f"{count:,}", f"{version * 1000:.0f} ms", *ratios, growth, strays))
    header = (
        "files",
        "--version",
        "idle hook / --version",
        "limit",
        "after one edit / --version",
        "journal bytes added while idle",
        "system calls in node_modules/",
    )
    print_table("The hook", header, rows)
