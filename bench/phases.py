"""Where the time goes for many small files, by the clock: a profiler inflates Python's part."""

import json
import pkgutil
import sys
import time
from collections import defaultdict
from pathlib import Path

from .ingest import shapes, write_files
from .measure import discard, print_table, timed

# A function's time counts for its phase, less that of any listed function which it calls.
PHASES = {
    "find the files": ["cas.capture.scan:walk", "cas.slots.sources:gather"],
    "copy and hash": [
        "cas.capture.snapshot:_copy_in",
        "cas.slots.put:_stage",
        "cas.store.survey:Survey._hash_all",
        "cas.remote.receiving:Receiver.fetch",
    ],
    "name and sync": [
        "cas.reconcile.writer:Writer.store_content",
        "cas.store.journal:append",
        "cas.store.plan:Plan.swap",
    ],
    "manifest and cache": ["cas.store.manifest:render", "cas.store.history:remember"],
    "check and plan": [f"cas.project:Project.{v}" for v in ("adopt", "put", "verify", "clone")],
}
_REST = "start and exit"


def run(folder, scale, runs):
    shape, sizes = shapes(scale)["small"]
    samples = defaultdict(list)
    for _ in range(runs):
        write_files(folder / "run/adopted/assets", sizes)
        (folder / "run/put").mkdir()
        for command in (
            "adopt -C adopted",
            "verify -C adopted",
            "put adopted/assets -C put",
            "push ./remote -C adopted",
            "clone ./remote cloned",
        ):
            timed("sync", folder)
            words = command.split()
            env = {"PYTHONPATH": str(Path(__file__).parents[1])}
            done = timed([sys.executable, "-m", __name__, *words], folder / "run", env)
            spent = json.loads((folder / "run/phases.json").read_text())
            samples[words[0]].append({**spent, _REST: done.seconds - sum(spent.values())})
        discard(folder / "run")
    del samples["push"]
    middle = [sorted(each, key=lambda s: sum(s.values()))[runs // 2] for each in samples.values()]
    rows = [[phase, *(f"{s[phase]:.2f}" for s in middle)] for phase in (*PHASES, _REST)]
    print_table(f"Seconds by phase, {shape}", ["Phase", *samples], rows)


def _measure_command():
    from ralph_cas_cli.main import main

    spent, running = dict.fromkeys(PHASES, 0.0), []

    def clocked(phase, function):
        def call(*arguments, **options):
            running.append(phase)
            start = time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                seconds = time.perf_counter() - start
                spent[running.pop()] += seconds
                if running:
                    spent[running[-1]] -= seconds

        return call

    for phase, names in PHASES.items():
        for name in names:
            module, _, inside = name.partition(":")
            owner, _, attribute = inside.rpartition(".")
            holder = pkgutil.resolve_name(f"{module}:{owner}")
            setattr(holder, attribute, clocked(phase, getattr(holder, attribute)))
    try:
        main()
    finally:
        Path("phases.json").write_text(json.dumps(spent))


if __name__ == "__main__":
    _measure_command()
