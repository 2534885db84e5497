"""ralph-cas beside its peers: python -m bench [PART...]"""

import argparse
import importlib
import multiprocessing
import os
import platform
import shutil
import sys
import tempfile
import time
from pathlib import Path

from .measure import CHOSEN, file_system

HISTORY = ("history-size", "history-memory", "history-speed")
AGENTS = ("hook", "checkpoint", "steps")
PARTS = ("ingest", "phases", "calls", "commands", "cost", *AGENTS, "audit", "remote", *HISTORY)
CASES = ("media", "large", "small", "put", "growth", "memory", "reads")
PEERS = ("git-lfs", "restic", "dvc", "oxen")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices = f"of {', '.join(PARTS)}, or history for the last three; default all"
    parser.add_argument("parts", nargs="*", metavar="PART", help=choices)
    parser.add_argument("--scale", type=float, default=1, help="the share of the full sizes")
    parser.add_argument("--runs", type=int, default=3, help="how many runs a median is taken of")
    parser.add_argument("--folder", help="where to work; it needs about 15 GB at full scale")
    parser.add_argument(
        "--keep",
        action="store_true",
        help="leave small files in the folder, for a disk that takes milliseconds to delete each",
    )
    for option, known, meaning in (
        ("--cases", CASES, "the only cases to run, in the parts that have several"),
        ("--peers", PEERS, "the only peers to run, besides those of --once"),
        ("--once", PEERS, "peers that are far behind, and get one run"),
    ):
        text = f"{meaning}: some of {','.join(known)}"
        parser.add_argument(option, type=_some_of(known), default=[], metavar="A,B", help=text)
    given = parser.parse_args()
    CHOSEN.cases, CHOSEN.peers, CHOSEN.once = given.cases, given.peers, given.once
    parts = [each for part in given.parts for each in (HISTORY if part == "history" else [part])]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    machine = f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    disk = file_system(given.folder or tempfile.gettempdir())
    print(f"{machine}, {disk}, load {os.getloadavg()[0]:.1f}")
    sys.stdout.flush()
    for part in parts or PARTS:
        # A command's peak memory starts from its parent's, so no part may inherit another's.
        process = multiprocessing.get_context("fork").Process(target=_run, args=(part, given))
        start = time.perf_counter()
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"the part {part} failed")
        print(f"\n{part} took {time.perf_counter() - start:.0f} s", flush=True)


def _some_of(known):
    def names(text):
        given = text.lower().split(",")
        if unknown := set(given) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(known)}")
        return given

    return names


def _run(part, given):
    folder = tempfile.mkdtemp(
        prefix=f"bench-{part}-", dir=given.folder and os.path.abspath(given.folder)
    )
    CHOSEN.spent = tempfile.mkdtemp(prefix="spent-", dir=folder) if given.keep else None
    os.environ["XDG_DATA_HOME"] = f"{folder}/data"
    os.environ.pop("RALPH_CAS_HOME", None)
    try:
        module = importlib.import_module(f"bench.{part.replace('-', '_')}")
        module.run(Path(folder), given.scale, given.runs)
    finally:
        if given.keep:
            print(f"{folder} is left for you to delete", file=sys.stderr)
        else:
            shutil.rmtree(folder)


main()
