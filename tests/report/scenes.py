"""Projects with a past, as ralph-cas and other tools leave them."""

import json
import struct
import zlib
from datetime import UTC, datetime

from cas.capture.causes import mark_step
from cas.capture.snapshot import snapshot
from cas.model.steps import Cause
from cas.store.handle import Store
from tests.logs.lines import CALL, GENERATIONS

HOSTILE = (
    '<img src=x onerror="window.hit=1"></script><script>window.hit=1</script> | **b** `c` '
    "[l](javascript:window.hit=1) https://example.com/a {{ 7*7 }} \x1b[31m\u202e'$(touch hit)'\n# h"
)


def png(shade, edge=8):
    def chunk(name, data):
        body = name + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", edge, edge, 8, 0, 0, 0, 0)
    pixels = zlib.compress((b"\0" + bytes([shade]) * edge) * edge)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def make(project, content, slot, cost=0.1, inputs=(), output=None, **given):
    """A take with its entry, in one commit."""
    entry = {**CALL, "input": given, "cost_usd": cost, "output": output or {}}
    project.put(content, slot, log=entry, inputs=inputs)


def write(project, path, content):
    """As another program does, under a new inode."""
    file = project.root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_bytes(content)
    return file


def append(project, *rows, log=GENERATIONS):
    (project.root / log).parent.mkdir(exist_ok=True)
    with open(project.root / log, "a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def outcomes(project):
    return {g.key: (str(g.total_usd), g.calls) for g in project.cost("outcome").groups if g.calls}


def scored(project, scores, direction="max"):
    """An ml-ralph project in which each version of outputs/p.csv got one of these scores."""
    contract = {"primary_metric": "auc", "direction": direction, "baseline_score": 0.4}
    write(project, ".ml-ralph/RALPH.md", b"Experiment.")
    write(project, ".ml-ralph/eval/contract.json", json.dumps(contract).encode())
    project.adopt()
    for number, mean in enumerate(scores, 1):
        write(project, "outputs/p.csv", b"take %d" % number)
        line = {"ts": datetime.now(UTC).isoformat(), "type": "eval", "eval_id": f"e{number}"}
        line |= {"status": "ok", "candidate": "outputs/p.csv", "mean": mean}
        append(project, line, log=".ml-ralph/log.jsonl")
        project.snapshot()


def agent(project, tool, words):
    """Record a step as the hook does, after a tool call or at a prompt."""
    store = Store(str(project.root), print)
    store.cause = Cause(tool, words)
    mark_step(store, store.cause) if tool == "prompt" else snapshot(store)
