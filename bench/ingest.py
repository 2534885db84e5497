"""Bulk ingest and full verify, beside each peer."""

import os
import random
import shlex
from collections import defaultdict

from .measure import CHOSEN, discard, disk_mb, median, print_table, timed, turns, write_random
from .peers import BARE, FLOOR, OURS, peers

_ADD = "add in place"


def shapes(scale):
    """By case, its title and the sizes of its files."""
    chance = random.Random(1)
    media = [chance.randint(200_000, 6_466_000) for _ in range(max(int(300 * scale), 1))]
    small = [chance.randint(1_000, 30_000) for _ in range(int(10_000 * scale))]
    return {
        "media": (f"{len(media)} media files", media),
        "large": ("one large file", [int((1 << 30) * scale)]),
        "small": (f"{len(small):,} small files", small),
    }


def write_files(folder, sizes):
    """They are named as pictures, which `adopt` makes slots of."""
    for number, size in enumerate(sizes):
        write_random(folder / f"{number // 100:03d}/take-{number}.png", size)


def run(folder, scale, runs):
    rivals, source = peers(), folder / "source/assets"
    for case, (title, sizes) in shapes(scale).items():
        if not CHOSEN.has_case(case):
            continue
        tools = [OURS, *rivals, *[FLOOR] * FLOOR.present, *[BARE] * (case == "small")]
        timings, disk = defaultdict(list), {}
        write_files(source, sizes)
        for tool, counts in turns(tools, runs):
            kept = timings if counts else defaultdict(list)
            disk[tool.name] = _one_round(tool, folder / "run", source, kept)
        discard(source)
        _report(f"{title}, {sum(sizes) / 1e6:,.0f} MB", tools, rivals, timings, disk)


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
        ours = medians[OURS.name].seconds
        best = min((medians[t.name].seconds for t in rivals if t.name in medians), default=0)
        floor = medians.get(FLOOR.name)
        ratios = [f"**{best / ours:.2f}×**" * bool(best), floor and f"{ours / floor.seconds:.2f}×"]
        shown = [c and f"{c.seconds:.2f} s, {c.peak_mb:.0f} MB" for c in cells]
        rows.append([job, *(cell or "" for cell in (*ratios, *shown))])
    rows.append(["disk, files included", "", "", *(f"{disk[t.name]:,.0f} MB" for t in tools)])
    header = ["Work", "Against the best peer", f"Times {FLOOR.name}"]
    print_table(title, [*header, *(tool.name for tool in tools)], rows)
