"""Peak memory for a series of 2 GB files, long enough to reach the deepest chain of deltas."""

import multiprocessing
import shutil

from .keepers import Ours
from .measure import print_table

VERSIONS = 4
_PIECE = 1 << 22


def run(folder, scale, runs):
    size = int(2e9 * scale)
    if shutil.disk_usage(folder).free < (VERSIONS + 3) * size:
        raise SystemExit(f"{folder} needs {(VERSIONS + 3) * size / 1e9:.0f} GB free")
    ours, rows = Ours(folder), []
    for number in range(1, VERSIONS + 1):
        # In a process of its own, since a command's peak starts from its parent's.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(write_weights, (ours.work / "data/model.bin", size, number))
        rows.append((f"snapshot of v{number}", ours.record()))
    (ours.work / "data/model.bin").unlink()  # So that only the vault can serve.
    rows.append((f"restore of v{VERSIONS}", ours.run("restore", "data/model.bin")))
    rows.append(("verify", ours.verify()))
    print_table(
        f"{VERSIONS} versions of {size / 1e9:.1f} GB, stored in {ours.stored_bytes() / 1e9:.1f} GB",
        ["Command", "Peak MB", "CPU, s"],
        [(name, f"{each.peak_mb:.0f}", f"{each.cpu_seconds:.1f}") for name, each in rows],
    )


def write_weights(path, size, step):
    """Made-up fp32 weights, all of which move a little at each step. No two pieces are equal."""
    import numpy

    start, drift = numpy.random.default_rng(0).standard_normal((2, _PIECE // 4), dtype="f4")
    with open(path, "wb") as file:
        for offset in range(0, size, _PIECE):
            piece = (start + drift * (step * 1e-4)) * (1 + offset / size)
            file.write(piece.tobytes()[: size - offset])
