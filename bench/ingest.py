"""Bulk ingest and full verify, beside each peer."""

import os
import random
import shlex
from collections import defaultdict

from .measure import discard, disk_mb, median, print_table, timed, write_random
from .peers import BARE, FLOOR, OURS, peers

_ADD = "add in place"


def shapes(scale):
    chance = random.Random(1)
    media, small = max(int(300 * scale), 1), int(10_000 * scale)
    return {
        f"{media} media files": [chance.randint(200_000, 6_466_000) for _ in range(media)],
        "one large file": [int((1 << 30) * scale)],
        f"{small:,} small files": [chance.randint(1_000, 30_000) for _ in range(small)],
    }


def write_files(folder, sizes):
    for number, size in enumerate(sizes):
        write_random(folder / f"{number // 100:03d}/take-{number}.bin", size)


def run(folder, scale, runs):
    rivals = peers()
    for shape, sizes in shapes(scale).items():
        tools = [OURS, *rivals, *[FLOOR] * FLOOR.present, *[BARE] * ("small" in shape)]
        timings, disk = defaultdict(list), {}
        for _ in range(runs):
            source = folder / "source/assets"
            write_files(source, sizes)
            for tool in (tool for tool in tools if not _is_far_behind(tool, rivals, timings)):
                disk[tool.name] = _one_round(tool, folder / "run", source, timings)
            discard(source)
        _report(f"{shape}, {sum(sizes) / 1e6:,.0f} MB", tools, rivals, timings, disk)


def _is_far_behind(tool, rivals, timings):
    """A peer that took five times as long as another cannot be the best, and is run once."""
    first = {t.name: runs[0].seconds for t in rivals if (runs := timings.get((_ADD, t.name)))}
    return tool.name in first and first[tool.name] > 5 * min(first.values())


def _one_round(tool, folder, source, timings):
    work, copy_in = folder / "work", f"cp -r {shlex.quote(str(source))} ."
    env = tool.prepare(folder)
    os.sync()
    copying = timed(f"{copy_in} && sync", work)
    adding = timed(f"{tool.add} && sync", work, env)
    timings[_ADD, tool.name].append(adding)
    if tool.check:
        timed(tool.check, work, env)  # So that every tool reads from the page cache.
        timings["verify", tool.name].append(timed(tool.check, work, env))
    disk = disk_mb(folder)
    discard(folder)
    if tool is FLOOR:
        copying.seconds += adding.seconds
        timings["copy in and add", tool.name].append(copying)
        return disk
    env = tool.prepare(folder)
    os.sync()
    command = f"{tool.put} {shlex.quote(str(source))}" if tool.put else f"{copy_in} && {tool.add}"
    timings["copy in and add", tool.name].append(timed(f"{command} && sync", work, env))
    discard(folder)
    return disk


def _report(title, tools, rivals, timings, disk):
    rows = []
    for job in (_ADD, "copy in and add", "verify"):
        medians = {name: median(runs) for (each, name), runs in timings.items() if each == job}
        cells = [medians.get(tool.name) for tool in tools]
        best = min((medians[t.name].seconds for t in rivals if t.name in medians), default=0)
        shown = [f"{c.seconds:.2f} s, {c.peak_mb:.0f} MB" if c else "" for c in cells]
        rows.append([job, f"**{best / medians[OURS.name].seconds:.1f}×**", *shown])
    rows.append(["disk, files included", "", *(f"{disk[tool.name]:,.0f} MB" for tool in tools)])
    print_table(title, ["Work", "Against the best peer", *(tool.name for tool in tools)], rows)
