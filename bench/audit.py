"""How soon the audit's page is ready, and whether the reports grow faster than their input."""

import io
import json
import os
import shutil
import statistics
import time
import wave

import msgspec
from PIL import Image
from playwright.sync_api import sync_playwright

import cas
from cas.model.steps import Change, Step
from cas.store import step_journal

from .measure import RALPH_CAS, median, print_table, timed

TAKES = 2000
STEPS = 10_000
TARGET_S = 2
# Two frames after the load, the first one has been painted.
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
REPORTS = ("show scene-0", "cost --by outcome", "audit", "audit --json")


def picture(number):
    """Smooth patches of colour, whose thumbnail is about as large as a photograph's."""
    patches = Image.frombytes("RGB", (32, 18), os.urandom(32 * 18 * 3))
    patches.resize((640, 360), Image.Resampling.BICUBIC).save(out := io.BytesIO(), "JPEG")
    return out.getvalue()


def sound(number):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(os.urandom(4000))
    return out.getvalue()


def build(root, takes, slots, content, ext, rows_each=1):
    """As another tool leaves it: .vN files, and rows without hashes, each naming an input."""
    (root / "assets").mkdir(parents=True)
    (root / "logs").mkdir()
    with open(root / "logs/generations.jsonl", "w") as log:
        for number in range(takes):
            version, slot = divmod(number, slots)
            name, data = f"assets/scene-{slot}", content(number)
            archived = f".v{version + 1}" if number + slots < takes else ""
            (root / f"{name}{archived}{ext}").write_bytes(data)
            row = {
                "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + number * 60)),
                "provider": "acme",
                "endpoint": "acme/paint",
                "kind": "image",
                "slot": f"scene-{slot}",
                "input": {"prompt": f"A pier, take {number}", "image": f"assets/scene-0{ext}"},
                "output": {"local": name + ext, "bytes": len(data)},
                "status": "ok",
                "cost_usd": 0.04,
            }
            log.write((json.dumps(row) + "\n") * rows_each)
    cas.Project(root).adopt()
    return root


def add_steps(root, count):
    """Only their records are written, which is all that the page reads. A tenth delete a file."""
    last = next(step_journal.newest_first(str(root)))
    steps = []
    for number in range(last.step + 1, last.step + 1 + count):
        edit = Change("file", f"src/module_{number % 300}.py", "1:a", "2:b")
        change = edit if number % 10 else Change("file", f"scratch/{number}.txt", "1:a", None)
        steps.append(Step(number, last.time, "Bash", last.head, last.offset, [change]))
    lines = (step_journal._line(msgspec.json.encode(step)) for step in steps)
    with open(step_journal.path_in(str(root)), "ab") as file:
        file.writelines(lines)


def visit(browser, file, takes):
    """Seconds until the page is painted, and then until the filter has found the last take."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(file.as_uri())
    page.evaluate(PAINTED)
    seconds = time.perf_counter() - start
    assert page.inner_text("#count") == f"{takes} of {takes}"
    page.fill("#filter", f"take {takes - 1}")
    page.wait_for_selector(f".prompt:text-is('A pier, take {takes - 1}')")
    filtered = time.perf_counter() - start - seconds
    page.close()
    return seconds, filtered


def pages(folder, scale, runs):
    takes = max(int(TAKES * scale), 10)
    cases = {
        "pictures, 10 a slot": (takes // 10, picture, ".jpg"),
        "pictures, one slot": (1, picture, ".jpg"),
        "sounds, 10 a slot": (takes // 10, sound, ".wav"),
    }
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number, (case, shape) in enumerate(cases.items()):
            root = build(folder / f"page-{number}", takes, *shape)
            add_steps(root, max(int(STEPS * scale), 10))
            written = timed([RALPH_CAS, "audit", "--html", file := folder / "audit.html"], root)
            visits = [visit(browser, file, takes) for _ in range(runs)]
            ready, filtered = map(statistics.median, zip(*visits, strict=True))
            size_mb = file.stat().st_size / 1e6
            figures = (written.seconds, size_mb, ready, ready / TARGET_S, filtered)
            yield case, takes, *(f"{figure:.2f}" for figure in figures)


def growth(folder, scale, runs):
    takes = max(int(5000 * scale), 10)
    roots = [
        build(folder / f"slot-{count}", count, 1, lambda n: b"%08d" % n, ".png", rows_each=20)
        for count in (takes // 5, takes)
    ]
    for report in REPORTS:
        small, large = (
            median([timed([RALPH_CAS, *report.split()], root) for _ in range(runs)])
            for root in roots
        )
        ratio = large.seconds / small.seconds
        yield (
            report,
            takes,
            takes * 20,
            f"{large.seconds:.2f}",
            f"{ratio:.1f}",
            round(large.peak_mb),
        )


def run(folder, scale, runs):
    if shutil.which("chromium"):
        header = (
            "Page",
            "Takes",
            "Written, s",
            "MB",
            "Ready, s",
            f"Share of {TARGET_S} s",
            "Filter, s",
        )
        print_table("The audit's page in Chromium", header, pages(folder, scale, runs))
    else:
        print("The page is not measured: chromium is not on PATH.")
    header = ("Command", "Takes", "Rows", "Seconds", "Against a fifth of the size", "Peak MB")
    print_table("Reports on one slot", header, growth(folder, scale, runs))
