"""`ralph-cas hook`, which Claude Code calls. It exits 0 or 1: only 2 would block the call."""

import _json
import os
import select
import sys
import time
from contextlib import suppress

from cas.capture import hook, stamps
from cas.capture.sessions import Session
from cas.store.home import note_session
from cas.tools.claude_code import PROJECT_VARIABLE, PROMPT, Event

_INPUT_WAIT_S = 0.5
_MOST_INPUT_BYTES = 64 << 20
_MOST_LINES = 5


def run_hook(folder: str | None = None, *, is_for_all_projects: bool = False) -> int:
    try:
        event = _read_event()
        problems, news = _follow(event, folder, is_for_all_projects)
        return _tell(event, problems, news) if problems or news else 0
    except (Exception, KeyboardInterrupt):
        return 1  # Not even standard error works.


def _follow(
    event: Event, folder: str | None, is_for_all_projects: bool
) -> tuple[list[str], list[str]]:
    """Returns what is wrong, and news that is only for the agent."""
    named = [os.environ.get(PROJECT_VARIABLE), event.folder, event.file]
    folders = [folder] if folder else [each for each in named if each] or ["."]
    try:
        problems = hook.bring_back_stores(folders, event)
    except Exception as error:
        problems = [f"the store could not be brought back: {error}"]
    news: list[str] = []
    roots = hook.stores_near(folders)
    # Most folders have no store, and the hook for all projects must be quick there too.
    asks_why = not roots and (event.name == PROMPT or not is_for_all_projects)
    if asks_why and (absent := hook.no_store_in(folders[0], is_for_all_projects)):
        problems += hook.not_yet_said(absent, event, Session(folders[0], event.session))
    for root in roots:
        session = Session(root, event.session)
        try:
            note_session(event.session, root)
            if hook.has_work(event, compared := stamps.compare(root)):
                from cas.steps.agent import record

                wrong, told = record(root, event, session, compared)
                problems += wrong
                news += told
        except Exception as error:
            failure = f"no snapshot was taken of {root}: {error}"
            problems += hook.not_yet_said([failure], event, session)
        hook.follow_calls(event, session)
    return problems, news


def _tell(event: Event, problems: list[str], news: list[str]) -> int:
    import json

    from cas.model.text import printable

    if (more := len(problems) - _MOST_LINES) > 0:
        problems = [*problems[:_MOST_LINES], f"and {more:,} more; see `ralph-cas status`"]
    for_user, for_agent = (
        "\n".join(f"ralph-cas: {printable(line)}" for line in lines)
        for lines in (problems, news + problems)
    )
    if not event.name:  # The caller is not Claude Code.
        print(for_user, file=sys.stderr, flush=True)
        return 1
    # Claude Code reads the output only after exit code 0.
    print(json.dumps(event.reply(for_user, for_agent)), flush=True)
    return 0


def _read_event() -> Event:
    try:
        return Event(_decoded(_read_input() or b"null"))
    except (OSError, ValueError, RecursionError):
        return Event(None)


class _PlainJson:
    """The settings of `json.loads`, as its scanner takes them."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


def _decoded(data: bytes) -> object:
    """`json.loads`, by the scanner behind it: importing `json` would be a fifth of an idle hook."""
    with suppress(Exception):  # Then `json` judges it, and knows of byte order marks too.
        text = data.decode().strip(" \t\r\n")
        value, end = _json.make_scanner(_PlainJson)(text, 0)  # type: ignore[arg-type]
        if end == len(text):
            return value
    import json

    return json.loads(data)


def _read_input() -> bytes:
    """As much as arrives in time: the caller may never close the pipe."""
    data = bytearray()
    deadline = time.monotonic() + _INPUT_WAIT_S
    while len(data) < _MOST_INPUT_BYTES and (left_s := deadline - time.monotonic()) > 0:
        if not (select.select([0], [], [], left_s)[0] and (chunk := os.read(0, 1 << 20))):
            break
        data += chunk
    return bytes(data)
