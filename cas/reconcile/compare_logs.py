"""Holding each log against its seals."""

import os
import shlex
from collections.abc import Iterable, Iterator

from ..model.errors import Damaged
from ..model.log_damage import diagnose
from ..model.records import Sealed
from ..model.state import Log, State
from ..model.text import counted
from ..store import files
from ..store.survey import Survey
from ..store.vault import Vault
from . import log_repair
from .converge import Work
from .findings import REPAIR, SNAPSHOT, Fault, Finding
from .seals import is_intact, sealed_lines

_WHAT = {
    "log-truncated": "sealed lines were cut off",
    "log-edited": "sealed lines were changed",
    "log-reordered": "sealed lines were reordered",
}


def log_faults(
    state: State, survey: Survey, seals: dict[str, list[Sealed]], *, quick: bool
) -> Iterator[Fault]:
    for path, log in state.summary.logs.items():
        status, location = survey.status(path), f"{survey.root}/{path}"
        if files.is_file(status) and not os.access(location, os.R_OK):
            survey.look(path)
        if path in survey.unreadable:
            continue
        size = status.st_size if status else 0
        trusted = quick and size >= log.length and not log.breach
        work = Work(damaged_logs=[path])
        if status is None and log.length:
            yield Fault(Finding("missing", path, "this log is gone", REPAIR), work)
        elif not (trusted or is_intact(location, status, log)):
            yield Fault(_damage(survey, path, log, seals[path]), work)
        elif size > log.length:
            detail = f"has {counted(size - log.length, 'byte')} at its end, not sealed yet"
            yield Fault(Finding("unsealed", path, detail, SNAPSHOT))


def held_in_logs(root: str, seals: Iterable[Sealed]) -> dict[str, Sealed]:
    """Those of the seals whose bytes the log itself still has, by digest."""
    return {
        each.blake3: each
        for each in seals
        if files.hash_range(f"{root}/{each.path}", each.offset, each.length) == each.blake3
    }


def _damage(survey: Survey, path: str, log: Log, seals: list[Sealed]) -> Finding:
    try:
        sealed = sealed_lines(seals, Vault(survey).sound_chunks)
        found = diagnose(sealed, log_repair.found_lines(f"{survey.root}/{path}"))
    except Damaged as error:
        fix = f"{REPAIR} --accept {shlex.quote(path)} --reason TEXT"
        return Finding("log-edited", path, str(error).partition(";")[0], fix, 1)
    kind, line = (found.kind, found.line) if found else ("log-edited", 1)
    # Lines appended since would make a cut look like a hole.
    if log.breach and log.breach.line == line:
        kind = log.breach.kind
    return Finding(kind, path, f"{_WHAT[kind]}, from line {line}", REPAIR, line)
