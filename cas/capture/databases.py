"""Storing a SQLite database and its side files as one state, while other programs write to it."""

import os
import sys
import time

from msgspec import Struct
from msgspec.structs import replace

from ..model.side_files import SIDES
from ..model.state import State
from ..reconcile.writer import Writer
from ..store import disk, files
from ..store.survey import Seen, Survey
from ..store.vault import StagedVault
from . import known_files
from .scan import Scan

_HEADER = b"SQLite format 3\0"
_SMALLEST_PAGE_BYTES = 512
# `watch` waits for a file to settle. A database may never do so, and is then stored this often.
_RESTLESS_EVERY_S = 10


class Copies(Struct):
    done: dict[str, list[Seen]] = {}  # By path, the database and then its side files.
    busy: list[str] = []
    failed: list[tuple[str, str]] = []


def take_changed(survey: Survey, scanned: Scan, state: State) -> dict[str, int]:
    """Take each database that may have changed out of the scan. Returns their sizes, with sides."""
    changed = {
        path
        for path, status in scanned.tracked.items()
        if files.fingerprint(status) not in survey.digests
    }
    gone = (path for path in scanned.absent if path.endswith(SIDES) and path in state.files)
    changed.update(path for path in gone if not state.files[path].deleted)
    changed |= {path.rpartition("-")[0] for path in changed if path.endswith(SIDES)}
    sizes = {}
    for path in sorted(changed & scanned.tracked.keys()):
        if path in scanned.tracked and _is_database(survey, path, scanned.tracked[path]):
            members = [scanned.tracked.pop(path + suffix, None) for suffix in ("", *SIDES)]
            sizes[path] = sum(status.st_size for status in members if status)
            for suffix in SIDES:
                scanned.absent.pop(path + suffix, None)
    return sizes


def _is_database(survey: Survey, path: str, status: os.stat_result) -> bool:
    if not (files.is_file(status) and status.st_size) or status.st_size % _SMALLEST_PAGE_BYTES:
        return False
    try:
        return survey.start_of(path, status, len(_HEADER)) == _HEADER
    except OSError:
        return False  # Copying it as an ordinary file will say what is wrong.


def copy_in(writer: Writer, state: State, scanned: Scan, paths: list[str], idle_s: float) -> Copies:
    """Stage each database. This happens outside the store's lock."""
    copies, survey = Copies(), writer.survey
    before = {path + end: survey.status(path + end) for path in paths for end in ("", *SIDES)}
    due: list[str] = []
    for path in paths:
        statuses = filter(None, (before[path + end] for end in ("", *SIDES)))
        is_fresh = any(known_files.is_fresh(status, idle_s) for status in statuses)
        (copies.busy if is_fresh and _was_stored_lately(state, path) else due).append(path)
    if not due:
        return copies
    disk.make_folder(folder := writer.staging.new_path(), 0o700)
    pairs = [(writer.store.path(path), f"{folder}/{at}") for at, path in enumerate(due)]
    for path, (_, target), outcome in zip(due, pairs, _run_copier(pairs), strict=True):
        if isinstance(outcome, str):
            copies.failed.append((path, outcome))
        elif not outcome:
            copies.busy.append(path)
        else:
            made = (end for end in ("", *SIDES) if os.path.exists(target + end))
            copies.done[path] = [
                _stage(writer, state, path + end, target + end, before[path + end])
                for end in made
                if not (end and scanned.rules.ignores(path + end))
            ]
    return copies


def _was_stored_lately(state: State, path: str) -> bool:
    names = (path + end for end in ("", *SIDES))
    written = [state.files[name].current.mtime_ns or 0 for name in names if name in state.files]
    return abs(time.time() - max(written, default=0) / 1e9) < _RESTLESS_EVERY_S


def _run_copier(pairs: list[tuple[str, str]]) -> list[bool | str]:
    import json
    import subprocess

    from ..store import sqlite_copy

    command = [sys.executable, "-I", "-S", sqlite_copy.__file__]
    done = subprocess.run(command, input=json.dumps(pairs), capture_output=True, text=True)
    if done.returncode:
        return [f"the program that copies it ended with code {done.returncode}"] * len(pairs)
    return list(json.loads(done.stdout))


def _stage(
    writer: Writer, state: State, path: str, copy: str, before: os.stat_result | None
) -> Seen:
    survey, location = writer.survey, writer.store.path(path)
    status = os.stat(copy)
    mode = survey.privacy.mode_for(location, status) & 0o444
    encode = StagedVault(survey).compactor(writer.staging, state).for_file(path)
    with open(copy, "rb", buffering=0) as file:
        survey.offer(staged := encode(file.fileno(), status.st_size, mode, None))
    disk.remove(copy)
    seen = Seen(path, status, staged.digest)
    # A file that has held still is known by its own status, and need not be read next time.
    is_still = before and files.fingerprint(before) == files.fingerprint_of(location)
    return replace(seen, status=before) if is_still else seen
