"""What a file's history costs in disk, in a push and in CPU, beside restic.

BENCH_HISTORIES names a folder that bench/histories.py has filled. Without it, only the histories
that need no other package are made and measured.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from . import histories
from .keepers import Ours, Restic
from .measure import discard, print_table

# For each history, its title, and the goal for restic's bytes over ours.
GOALS = {
    "bf16": ("bf16 checkpoint", 4),
    "renamed": ("the same, under new names", 4),
    "fp32": ("fp32 checkpoint", 1.6),
    "last-layers": ("fp32, last 25% trained", 2.3),
    "last-block": ("fp32, last 45% trained", 2.3),
    "csv": ("growing CSV", 3),
    "sqlite": ("SQLite database", 9),
    "source": ("source file, 200 states", 10),
    "media": ("media", 1),
}


class Cost(NamedTuple):
    stored: int
    sent: int
    cpu_seconds: float


def run(folder, scale, runs):
    if not (made := os.environ.get("BENCH_HISTORIES")):
        print("BENCH_HISTORIES is not set, so checkpoints and media are left out", file=sys.stderr)
        made = folder / "histories"
        for make in (histories.csv, histories.sqlite, histories.source):
            make(made)
    header = ["History", "Files, MB", "Goal", "Disk", "Wire", "CPU"]
    header += ["Our disk, MB", "Our wire, MB", "restic, MB", "Our CPU, s", "restic's CPU, s"]
    print_table("restic's cost over ours", header, [])
    for name, (title, goal) in GOALS.items():
        if versions := sorted(Path(made).glob(f"{name}/*/*")):
            versions = versions[: max(2, int(len(versions) * scale))]
            ours, theirs = (cost(keeper(folder / "run"), versions) for keeper in (Ours, Restic))
            cells = [title, f"{sum(each.stat().st_size for each in versions) / 1e6:.0f}", goal]
            cells += (f"**{other / own:.2f}×**" for own, other in zip(ours, theirs, strict=True))
            cells += (f"{size / 1e6:.2f}" for size in (ours.stored, ours.sent, theirs.stored))
            cells += (f"{each.cpu_seconds:.1f}" for each in (ours, theirs))
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def cost(keeper, versions):
    """Each version is recorded and pushed before the next one is written."""
    cpu_seconds = 0
    for version in versions:
        cpu_seconds += keeper.save(version).cpu_seconds
        keeper.push()
    keeper.verify()
    measured = Cost(keeper.stored_bytes(), keeper.sent_bytes(), cpu_seconds)
    discard(keeper.folder)
    return measured
