"""A long run of injected faults and real kills, which stops at the first thing that is lost.

python -m bench.soak [--scale 0.1] [--seed N] [--jobs N] [--folder DIR] [--keep-going]
python -m bench.soak --replay faults:N
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial

from tests.faults.blows import INJECTED, Tally, inject_faults, kill_writers, measure_lengths
from tests.faults.faulty_disk import data_folder_in, scratch_folder

TOTALS = {"faults": 50_000, "kills": 2_000}
# Every check reads the whole project, so each gets this many blows and is then started afresh.
_PER_PROJECT = 40
_REHEARSALS, _COMMANDS_IN_A_REHEARSAL = 12, 40
_KILL = "SIGKILL"

Lengths = dict[str, list[int]]
Project = tuple[str, int]  # Faults or kills, and the seed.


def _learn_lengths() -> Lengths:
    """The seeds are fixed, so that a replay aims at the same steps as the run did."""
    tally = Tally()
    for seed in range(_REHEARSALS):
        with scratch_folder() as folder:
            tally.add(measure_lengths(os.path.realpath(folder), seed, _COMMANDS_IN_A_REHEARSAL))
    return dict(tally.lengths)


def _strike(lengths: Lengths, place: str | None, project: Project) -> Tally | str:
    """Returns the counts, or else what went wrong."""
    kind, seed = project
    try:
        if kind == "faults":
            with scratch_folder() as folder:
                return inject_faults(os.path.realpath(folder), seed, _PER_PROJECT, lengths)
        with tempfile.TemporaryDirectory(dir=place) as folder, data_folder_in(folder):
            return kill_writers(os.path.realpath(folder), seed, _PER_PROJECT, lengths=lengths)
    except Exception:
        return f"{traceback.format_exc()}To see it again: --replay {kind}:{seed}\n"


def _projects(seed: int, scale: float) -> list[Project]:
    """The kills are spread among the faults, so that a run which is cut short has had both."""
    counts = {kind: -(-round(total * scale) // _PER_PROJECT) for kind, total in TOTALS.items()}
    kinds = sorted((n / count, kind) for kind, count in counts.items() for n in range(count))
    return [(kind, seed + n) for n, (_, kind) in enumerate(kinds)]


def _print_counts(tally: Tally) -> None:
    columns = (*INJECTED, _KILL)
    by_fault: Counter[str] = Counter()
    print(f"{'':28}" + "".join(f"{each:>12}" for each in (*columns, "last step")))
    for operation in sorted({operation for operation, _ in tally.struck}):
        row = {fault: tally.struck[operation, fault] for fault in columns}
        by_fault.update(row)
        cells = (*row.values(), tally.furthest[operation])
        print(f"{operation:28}" + "".join(f"{each:>12,}" for each in cells))
    print(f"{'all':28}" + "".join(f"{by_fault[each]:>12,}" for each in columns))
    print("\nnot counted above:")
    for what, count in sorted(tally.met.items()):
        print(f"{count:>9,}  {what}")
    kills = by_fault.pop(_KILL, 0)
    print(f"\n{by_fault.total():,} faults and {kills:,} kills struck")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    # A process sleeps for some of its time, so one for each core would leave them idle.
    parser.add_argument("--jobs", type=int, default=2 * (os.cpu_count() or 1))
    parser.add_argument("--folder", help="where the killed writers work (default: the temp folder)")
    parser.add_argument("--keep-going", action="store_true", help="report every failing project")
    parser.add_argument("--replay", metavar="KIND:SEED", help="run one project that failed")
    options = parser.parse_args()
    if "PYTHONHASHSEED" not in os.environ:  # The order of sets decides the order of some steps.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    # The simulated disk holds every file open.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    began, tally, failures = time.monotonic(), Tally(), 0
    if options.replay:
        kind, _, seed = options.replay.partition(":")
        projects = [(kind, int(seed))]
    else:
        print(f"seed {options.seed}", flush=True)
        projects = _projects(options.seed, options.scale)
    strike = partial(_strike, _learn_lengths(), options.folder)
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for done, result in enumerate(pool.imap_unordered(strike, projects), 1):
            if isinstance(result, Tally):
                tally.add(result)
            else:
                failures += 1
                print(result, flush=True)
                if not options.keep_going:
                    break
            if done % 50 == 0:
                print(f"{tally.struck.total():,} in {time.monotonic() - began:.0f} s", flush=True)
    _print_counts(tally)
    verdict = f"{failures} of the projects FAILED" if failures else "nothing lost"
    print(f"{verdict}, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
