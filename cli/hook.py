"""`ralph-cas hook`, which Claude Code calls. It exits 0 or 1: only 2 would block the call."""

import json
import os
import select
import time

_INPUT_WAIT_S = 0.5
_MOST_INPUT_BYTES = 64 << 20
_MOST_LINES = 5


def run_hook(folder: str | None = None) -> int:
    try:
        problems = _problems(folder)
        if problems:
            from .output import warn

            for line in problems[:_MOST_LINES]:
                warn(line)
    except (Exception, KeyboardInterrupt):
        return 1  # Not even standard error works.
    return 1 if problems else 0


def _problems(folder: str | None) -> list[str]:
    from cas.capture.hook import snapshot_if_changed, stores_near
    from cas.tools.claude_code import PROJECT_VARIABLE

    named = [os.environ.get(PROJECT_VARIABLE), *_folders_of_call()]
    folders = [folder] if folder else [each for each in named if each] or ["."]
    roots = stores_near(folders)
    problems = [] if roots else [f"there is no store in {folders[0]}; see `ralph-cas adopt`"]
    for root in roots:
        try:
            problems += snapshot_if_changed(root)
        except Exception as error:
            problems.append(f"no snapshot was taken of {root}: {error}")
    return problems


def _folders_of_call() -> list[str]:
    """Where the agent is, and where it writes. Input that makes no sense names no folder."""
    from cas.tools.claude_code import paths_in

    try:
        paths = paths_in(json.loads(_read_input()))
    except (OSError, ValueError, AttributeError, RecursionError):
        return []
    return [path for path in paths if isinstance(path, str) and path.isprintable()]


def _read_input() -> bytes:
    """As much as arrives in time: the caller may never close the pipe."""
    data = bytearray()
    deadline = time.monotonic() + _INPUT_WAIT_S
    while len(data) < _MOST_INPUT_BYTES and (left_s := deadline - time.monotonic()) > 0:
        if not (select.select([0], [], [], left_s)[0] and (chunk := os.read(0, 1 << 20))):
            break
        data += chunk
    return bytes(data)
