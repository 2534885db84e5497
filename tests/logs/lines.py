"""Logs as other programs write them."""

import json

GENERATIONS = "logs/generations.jsonl"
CALL = {"provider": "acme", "endpoint": "acme/paint", "kind": "image", "input": {}, "status": "ok"}


def call(minute=0, **fields):
    return {"timestamp": f"2026-03-14T10:{minute:02d}:00.000Z", **CALL, **fields}


def write_log(project, *rows, log=GENERATIONS, end=b"\n"):
    path = project.root / log
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows)
    path.write_bytes(b"".join(line + end for line in lines))
    return path


def logged(project, log=GENERATIONS):
    return [json.loads(line) for line in (project.root / log).read_bytes().splitlines()]
