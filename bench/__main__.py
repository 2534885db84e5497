"""ralph-cas beside its peers: python -m bench [PART...]"""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

PARTS = ("ingest", "phases", "calls", "commands", "cost", "hook", "audit", "remote")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all"
    )
    parser.add_argument("--scale", type=float, default=1, help="the share of the full sizes")
    parser.add_argument("--runs", type=int, default=3, help="how many runs a median is taken of")
    parser.add_argument("--folder", help="where to work; it needs about 15 GB at full scale")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in given.parts or PARTS:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            importlib.import_module(f"bench.{part}").run(Path(folder), given.scale, given.runs)


main()
