"""ralph-cas beside its peers: python -m bench [PART...]"""

import argparse
import importlib
import multiprocessing
import os
import platform
import sys
import tempfile
from pathlib import Path

HISTORY = ("history-size", "history-memory", "history-speed")
AGENTS = ("hook", "checkpoint", "steps")
PARTS = ("ingest", "phases", "calls", "commands", "cost", *AGENTS, "audit", "remote", *HISTORY)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices = f"of {', '.join(PARTS)}, or history for the last three; default all"
    parser.add_argument("parts", nargs="*", metavar="PART", help=choices)
    parser.add_argument("--scale", type=float, default=1, help="the share of the full sizes")
    parser.add_argument("--runs", type=int, default=3, help="how many runs a median is taken of")
    parser.add_argument("--folder", help="where to work; it needs about 15 GB at full scale")
    given = parser.parse_args()
    parts = [each for part in given.parts for each in (HISTORY if part == "history" else [part])]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    sys.stdout.flush()
    for part in parts or PARTS:
        # A command's peak memory starts from its parent's, so no part may inherit another's.
        process = multiprocessing.get_context("fork").Process(target=_run, args=(part, given))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"the part {part} failed")


def _run(part, given):
    with tempfile.TemporaryDirectory(dir=given.folder) as folder:
        os.environ["XDG_DATA_HOME"] = f"{folder}/data"
        os.environ.pop("RALPH_CAS_HOME", None)
        module = importlib.import_module(f"bench.{part.replace('-', '_')}")
        module.run(Path(folder), given.scale, given.runs)


main()
