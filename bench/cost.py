"""`cost` against the same sum in jq: python bench/cost.py [ROWS]"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

COMMAND = [sys.executable, "-m", "ralph_cas_cli", "cost", "--json"]
PRICE = "(.cost_usd // .costUsd // 0)"
SLOT = '(.slot // .input.slot // "")'
# jq streams too, and does less: it counts nothing, and for the first case it does not group.
CASES = {
    "cost": ([], f"reduce inputs as $row (0; . + ($row | {PRICE}))"),
    "cost --by-slot": (
        ["--by-slot"],
        f"reduce inputs as $row ({{}}; .[$row | {SLOT}] += ($row | {PRICE})) | add",
    ),
}


def write_log(path, rows):
    """Rows of about 400 bytes, a tenth unpriced. Returns their exact total."""
    chance, total = random.Random(1), Decimal(0)
    with open(path, "w") as log:
        for number in range(rows):
            slot = f"scene-{chance.randrange(40):02d}"
            row = {
                "timestamp": f"2026-06-{1 + number * 28 // rows:02d}T09:05:00.{number % 1000:03d}Z",
                "provider": chance.choice(["fal", "openai", "elevenlabs"]),
                "endpoint": f"example/model-{chance.randrange(8)}",
                "kind": chance.choice(["image", "video", "voiceover"]),
                "input": {"prompt": f"A lighthouse at dusk, take {number}", "slot": slot},
                "output": {
                    "url": f"https://media.example.com/{number}.png",
                    "local": f"workspace/projects/coast/assets/{slot}.png",
                },
                "status": "error" if chance.random() < 0.05 else "ok",
                "latency_ms": chance.randrange(60000),
                "request_id": f"request-{number}",
            }
            if chance.random() < 0.9:
                cents = chance.randrange(300)
                row["cost_usd"] = cents / 100
                total += Decimal(cents) / 100
            log.write(json.dumps(row, separators=(",", ":")) + "\n")
    return total


def measure(command, folder):
    """Seconds, peak memory in MB, and what was printed."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, peak_mb, json.loads(printed, parse_float=Decimal)


def run(rows=1_000_000, repeats=3):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "logs", "generations.jsonl")
        log.parent.mkdir()
        total = write_log(log, rows)
        for case, (options, program) in CASES.items():
            ours, theirs = [], []
            for _ in range(repeats):
                ours.append(measure([*COMMAND, *options, "-C", folder], folder))
                theirs.append(measure(["jq", "-n", program, log], folder))
            assert all(report["total_usd"] == total for _, _, report in ours)
            assert all(abs(summed - total) < Decimal("0.01") for _, _, summed in theirs)
            seconds, jq_seconds = (statistics.median(r[0] for r in runs) for runs in (ours, theirs))
            results.append(
                {
                    "case": case,
                    "rows": rows,
                    "log_mb": round(log.stat().st_size / 1e6),
                    "seconds": round(seconds, 2),
                    "jq_seconds": round(jq_seconds, 2),
                    "times_faster": round(jq_seconds / seconds, 1),
                    "peak_mb": round(max(peak_mb for _, peak_mb, _ in ours)),
                }
            )
    return results


if __name__ == "__main__":
    for result in run(*map(int, sys.argv[1:])):
        print(json.dumps(result))
