"""The steps of an agent: what caused each, and what the agent should hear about it."""

import os

from ..capture import hook_setup, sessions
from ..capture.causes import busy_message, cause, mark_step
from ..capture.free_space import floor_message
from ..capture.hook import LOCK_TIMEOUT_S, not_yet_said
from ..capture.sessions import Session, checksum
from ..capture.snapshot import Snapshot, capture
from ..capture.stamps import Comparison
from ..model import operations
from ..model.steps import YOU, Cause, Step
from ..reconcile.writer import LAST_GOOD_CONFIG
from ..store import runs, step_journal
from ..store.handle import Store
from ..store.lock import WAITING
from ..tools import claude_code
from ..tools.claude_code import Event

# The user's settings and the project's may both have the hook, and both then get each prompt.
_SAME_PROMPT_S = 10
_NO_CALLS = (YOU, operations.RUN.name)


def record(
    root: str, event: Event, session: Session, compared: Comparison | None = None
) -> tuple[list[str], list[str]]:
    """Record what has changed. Returns what is wrong, and news that is only for the agent."""
    warnings: list[str] = []
    store = Store(root, warnings.append, LOCK_TIMEOUT_S)
    with session.one_hook_at_a_time():
        is_back = hook_setup.keep_installed(store, after_call=event.is_after_call)
        before = next(step_journal.newest_first(root), None)
        store.cause = _cause(root, event, session)
        taken = capture(store, unattended=True, compared=None if is_back else compared).snapshot
        problems = not_yet_said(_problems(taken, warnings), event, session)
        step = next(step_journal.newest_first(root), None)
        if event.name == claude_code.PROMPT:
            _record_prompt(store, event, session)
    if is_back:
        problems.append(
            f"{claude_code.PERSONAL} was deleted, and is back with only the hook in it; "
            "`ralph-cas hooks uninstall` takes the hook out"
        )
    if step and step != before and event.name and step.by not in _NO_CALLS:
        return problems, _losses(root, step, event)
    return problems, []


def _cause(root: str, event: Event, session: Session) -> Cause:
    """Who made the changes that are found at this event. Where that is open, the step says so."""
    if not event.name:
        return Cause("hook")
    others = session.open_calls(but=event.call)
    if event.is_after_call:
        own = cause(root, event.tool, _words(root, event))
        beside = f" (beside {' and '.join(others)})" if others else ""
        return own._replace(words=(own.words + beside).strip())
    is_in_run = os.environ.get(runs.VARIABLE) == root
    between_calls = operations.RUN.name if is_in_run else YOU
    suspects = [f"{tool}, which had not ended" for tool in others]
    if background := session.recall(sessions.BACKGROUND):
        suspects.append(f"{background} in the background")
    if not suspects:
        return Cause(between_calls)
    # Between two turns the user is at work, and during a turn most often the agent.
    if event.name == claude_code.PROMPT:
        return Cause(between_calls, f"or {suspects[0]}", is_unsure=True)
    if others:
        return Cause(others[0], "(had not ended)", is_unsure=True)
    return Cause(str(background), "(in the background)", is_unsure=True)


def _words(root: str, event: Event) -> str:
    if not event.file:
        return event.words
    folder, name = os.path.split(event.file)
    return os.path.join(os.path.realpath(folder), name).removeprefix(f"{root}/")


def _record_prompt(store: Store, event: Event, session: Session) -> None:
    if session.recall(sessions.PROMPT, _SAME_PROMPT_S) != checksum(event.words):
        mark_step(store, cause(store.root, "prompt", event.words))
        session.note(sessions.PROMPT, checksum(event.words))


def _problems(result: Snapshot, warnings: list[str]) -> list[str]:
    problems = [f"{path} is missing; `ralph-cas repair` brings it back" for path in result.missing]
    problems += (f"{path} was rewritten; see `ralph-cas verify`" for path in result.damaged_logs)
    problems += result.failures()
    problems += map(busy_message, result.busy)
    if result.config_error:
        problems.append(f"{result.config_error}; {LAST_GOOD_CONFIG}")
    if result.no_room:
        problems.append(floor_message(result.no_room))
    # A wait is over by now, and the config's mistake is listed above with more detail.
    news = (w for w in warnings if not (w.startswith(WAITING) or w.endswith(LAST_GOOD_CONFIG)))
    return [*problems, *dict.fromkeys(news)]


def _losses(root: str, step: Step, event: Event) -> list[str]:
    if all(change.after is not None for change in step.changes):
        return []  # Most steps delete nothing, and are spared these imports.
    import shlex
    import shutil

    from .history import in_brief
    from .losses import lost_to_git

    if not (lost := lost_to_git(root, step)):
        return []
    program = "ralph-cas" if shutil.which("ralph-cas") else hook_setup.program()
    is_inside = f"{os.path.realpath(event.folder or '.')}/".startswith(f"{root}/")
    where = "" if is_inside else f" -C {shlex.quote(root)}"
    return [
        f"{step.by} deleted files that git does not have: {in_brief(lost)}. If that was not "
        f"intended, `{program} undo {step.step}{where}` takes back that whole step, and "
        f"`{program} restore PATH{where}` brings back one file or folder."
    ]
