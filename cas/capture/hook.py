"""What the hook does at every event, also when nothing has changed. It loads almost nothing."""

import os

from ..store import home
from ..store.discovery import owner_of, workspace_projects
from ..store.layout import STORE, Layout
from ..tools import claude_code
from ..tools.claude_code import Event
from . import sessions
from .sessions import Session, checksum
from .stamps import Comparison

# The call waits meanwhile, and the next hook catches up with whatever this one leaves.
LOCK_TIMEOUT_S = 3.0


def stores_near(folders: list[str]) -> list[str]:
    """The nearest store at or above each folder, and those of a workspace's projects below it."""
    roots: list[str] = []
    for start in dict.fromkeys(map(os.path.realpath, folders)):
        folder = start
        while not _has_store(folder) and folder != "/":
            folder = os.path.dirname(folder)
        if _has_store(folder):
            roots.append(folder)
        # An agent may start at the top of a workspace, above every project.
        roots += filter(_has_store, workspace_projects(start))
    return list(dict.fromkeys(map(owner_of, roots)))


def bring_back_stores(folders: list[str], event: Event) -> list[str]:
    """Bring back each deleted store that this session had, and return what to say of that."""
    said: list[str] = []
    for start in dict.fromkeys(map(os.path.realpath, folders)):
        for folder in (*workspace_projects(start), start):
            while not os.path.exists(Layout(folder).journals[0]) and folder != "/":
                if home.session_had(event.session, folder):
                    from ..store.handle import Store
                    from .causes import cause
                    from .returning import bring_back

                    store = Store(folder, said.append, LOCK_TIMEOUT_S)
                    if event.is_after_call:
                        store.cause = cause(folder, event.tool, event.words)
                    if back := bring_back(store):
                        said.append(f"deleted files came back with it: {len(back):,}")
                    break
                folder = os.path.dirname(folder)
    return said


def no_store_in(folder: str, is_for_all_projects: bool) -> list[str]:
    """The hook for all projects speaks only where a store has been lost."""
    from ..store.shelter import advice

    if lost := advice(os.path.realpath(folder)):
        return [lost]
    return [] if is_for_all_projects else [f"there is no store in {folder}; see `ralph-cas adopt`"]


def has_work(event: Event, compared: Comparison | None) -> bool:
    return event.name == claude_code.PROMPT or compared is None or bool(compared.changed)


def follow_calls(event: Event, session: Session) -> None:
    """Note which calls are open. This comes after the snapshot, for which a watcher stands back."""
    if event.name == claude_code.BEFORE_CALL:
        session.note(sessions.CALL, event.tool, event.call)
    elif event.is_after_call:
        session.forget(sessions.CALL, event.call)
        if event.is_in_background:
            session.note(sessions.BACKGROUND, event.tool)
    elif event.name:
        session.end_turn()
    if event.name != claude_code.PROMPT:
        session.forget(sessions.PROMPT)


def not_yet_said(problems: list[str], event: Event, session: Session) -> list[str]:
    """A session is told of a problem once for as long as it lasts. Other callers hear all."""
    if not event.name:
        return problems
    said = (session.recall(sessions.SAID) or "").split()
    # The end of a turn reaches only the user, so the agent is told at the next prompt.
    if event.name != claude_code.STOP:
        session.note(sessions.SAID, " ".join(map(checksum, problems)))
    return [line for line in problems if checksum(line) not in said]


def _has_store(folder: str) -> bool:
    return os.path.isdir(f"{folder}/{STORE}")
