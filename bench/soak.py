"""A long run of injected faults and real kills, which stops at the first thing that is lost.

python -m bench.soak [--scale 0.1] [--seed N] [--folder DIR]
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter

from tests.faults.faulty_disk import data_folder_in, scratch_folder
from tests.faults.workload import inject_faults, kill_writers

FAULTS, KILLS = 10_000, 1_000
# Every check reads the whole project, so each gets this many blows and is then started afresh.
_PER_PROJECT = 20


def _shares(total: int) -> list[int]:
    return [min(_PER_PROJECT, total - done) for done in range(0, total, _PER_PROJECT)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--folder", help="where the killed writers work (default: the temp folder)")
    options = parser.parse_args()
    began, seed = time.monotonic(), options.seed
    counts: Counter[str] = Counter()
    print(f"seed {seed}", flush=True)
    try:
        for share in _shares(round(FAULTS * options.scale)):
            with scratch_folder() as folder:
                counts += inject_faults(os.path.realpath(folder), seed, share)
            seed += 1
        for share in _shares(round(KILLS * options.scale)):
            with tempfile.TemporaryDirectory(dir=options.folder) as folder, data_folder_in(folder):
                counts["SIGKILL"] += kill_writers(os.path.realpath(folder), seed, share)
            seed += 1
    except (Exception, KeyboardInterrupt) as error:
        error.add_note(f"in the project with seed {seed}, after {counts.total():,} blows")
        raise
    for kind, count in sorted(counts.items()):
        print(f"{count:>7,}  {kind}")
    print(f"nothing lost, in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
