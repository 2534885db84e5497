"""What a run did to the project's files, how to take it back, and what was not protected."""

import os
import shlex
from itertools import takewhile

from ..capture.hook_setup import hook_state
from ..capture.run import Run
from ..capture.scan import left_out, unprotected_line
from ..model.errors import CasError, in_words
from ..model.state import State
from ..model.steps import Change, is_same_state, marked, series_of
from ..store import history
from ..store.discovery import find_root
from ..store.handle import Store
from .history import net_changes, sort_changes, steps_back


def summed_up(store: Store, done: Run) -> Run:
    """The command's exit code must get through, so a failure here is only a warning."""
    try:
        if done.step is not None:
            _add_changes(store, done, done.step)
        left = left_out(store)
        done.left_out = [each.path for each in left if each.is_at_risk]
        done.warnings = [line for line in (unprotected_line(left), hook_state(store)[1]) if line]
    except (CasError, OSError) as error:
        done.warnings = [f"the run cannot be summed up: {in_words(error)}"]
    return done


def _add_changes(store: Store, done: Run, start: int) -> None:
    state = history.load(store.root).state
    steps = list(takewhile(lambda step: step.step > start, steps_back(store.root, state)))
    changes = [each for each in net_changes(reversed(steps)) if _lasts(store, state, each)]
    done.added, done.changed, done.deleted = sort_changes(state, changes)
    if changes:
        is_here = os.path.isdir(start_folder := store.as_typed("")) and (
            find_root(start_folder) == store.root
        )
        where = "" if is_here else f" -C {shlex.quote(store.root)}"
        done.undo = f"ralph-cas undo --to {start}{where}"


def _lasts(store: Store, state: State, change: Change) -> bool:
    """Whether a change still shows. The guard, or the command itself, may have taken it back."""
    if change.kind == "missing":
        return not os.path.lexists(store.path(change.name))
    if change.kind in ("move", "folder"):
        return change.before != change.after
    if change.kind in ("log", "private") or not (change.before and change.after):
        return True
    series = series_of(state, (change.kind, change.name))
    return not is_same_state(marked(series, change.before), marked(series, change.after))
