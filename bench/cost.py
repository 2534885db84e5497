"""`cost` against the same sum in jq."""

import json
import random
from decimal import Decimal

from .measure import RALPH_CAS, median, print_table, timed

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


def run(folder, scale, runs):
    rows = int(1_000_000 * scale)
    log = folder / "logs/generations.jsonl"
    log.parent.mkdir()
    total = write_log(log, rows)
    table = []
    for case, (options, program) in CASES.items():
        commands = ([RALPH_CAS, "cost", "--json", *options], ["jq", "-n", program, log])
        timings = [
            [timed(command, folder, keep_output=True) for command in commands] for _ in range(runs)
        ]
        for ours, theirs in timings:
            assert json.loads(ours.output, parse_float=Decimal)["total_usd"] == total
            assert abs(Decimal(theirs.output.decode()) - total) < Decimal("0.01")
        ours, theirs = map(median, zip(*timings, strict=True))
        ratio = f"**{theirs.seconds / ours.seconds:.1f}×**"
        table.append(
            [case, ratio, f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB", f"{theirs.seconds:.2f} s"]
        )
    title = f"cost over {rows:,} rows, {log.stat().st_size / 1e6:.0f} MB"
    print_table(title, ["Work", "Against jq", "ralph-cas", "jq"], table)
