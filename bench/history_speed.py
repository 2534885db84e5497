"""How long it takes to keep many small tracked files or media, and to read a late version."""

import os
import random
import shutil
import statistics
import time
from collections import defaultdict

from .histories import order
from .keepers import Ours, Restic
from .measure import CHOSEN, discard, print_table, turns, write_random


def run(folder, scale, runs):
    count = max(int(10_000 * scale), 1)
    if CHOSEN.has_case("small"):
        write_small(folder / "source", count)
        beside_restic(folder, f"{count:,} small tracked files", runs)
    if CHOSEN.has_case("media"):
        write_media(folder / "source", scale)
        beside_restic(folder, "Ten tracked files of media", runs)
    if CHOSEN.has_case("reads"):
        late_reads(folder / "reads", max(int(1000 * scale), 2))


def rows_of_text(rng, count):
    return [",".join(map(str, order(rng, number))) + "\n" for number in range(count)]


def write_small(folder, count):
    """Text of 1 to 30 kB."""
    rng = random.Random(1)
    rows = rows_of_text(rng, 20_000)
    for number in range(count):
        path = folder / f"{number // 100:03}/table-{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rng.choices(rows, k=rng.randint(15, 450))))


def write_media(folder, scale):
    for number in range(10):
        write_random(folder / f"clip-{number}.mp4", int(14e6 * scale))


def beside_restic(folder, title, runs):
    """Keeps the files in the folder's source/, and then removes them."""
    seconds = defaultdict(list)
    for kind, counts in turns([Ours, Restic], runs):
        keeper = kind(folder / "run")
        shutil.copytree(folder / "source", keeper.work / "data", dirs_exist_ok=True)
        taken = {"ingest": _until_synced(keeper.record), "verify": _until_synced(keeper.verify)}
        keeper.push()
        taken["clone"] = _until_synced(keeper.clone)
        discard(keeper.folder)
        for job in taken if counts else ():
            seconds[job, kind].append(taken[job])
    discard(folder / "source")
    rows = []
    for job in ("ingest", "verify", "clone"):
        ours, theirs = (statistics.median(seconds[job, kind]) for kind in (Ours, Restic))
        rows.append([job, f"**{theirs / ours:.2f}×**", f"{ours:.2f} s", f"{theirs:.2f} s"])
    print_table(title, ["Work", "Against restic", Ours.name, Restic.name], rows)


def _until_synced(work):
    os.sync()
    start = time.perf_counter()
    work()
    os.sync()
    return time.perf_counter() - start


def late_reads(folder, count):
    """The versions are made and read from Python, where start-up cannot hide the cost of deltas."""
    import cas

    ours, rng = Ours(folder), random.Random(2)
    project, path, rows = cas.Project(ours.work), ours.work / "data/t.csv", rows_of_text(rng, 600)
    for number in range(count):
        rows[rng.randrange(len(rows))] = f"edit {number}\n"
        path.write_text("".join(rows))
        project.snapshot()
    path.unlink()  # So that only the vault can serve.
    readers = {"command": lambda ref: ours.run("get", ref), "Python API": project.get}
    table = []
    for name, read in readers.items():
        first, last = (_median_seconds(read, f"data/t.csv@v{number}") for number in (1, count))
        table.append([name, f"**{last / first:.2f}×**", *(f"{s * 1e3:.1f}" for s in (first, last))])
    header = ["Read by", "Last over first", "First, ms", "Last, ms"]
    print_table(f"{count:,} versions of a file of 40 kB", header, table)


def _median_seconds(read, ref):
    seconds = []
    for _ in range(9):
        start = time.perf_counter()
        read(ref)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)
