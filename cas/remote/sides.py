"""Two histories of one project: whether they are, and what each has that the other lacks."""

from collections.abc import Iterator

from ..model.chain import decode_records, format_of
from ..model.errors import Rejected
from ..model.records import FORMAT, Added, Event, FileChanged, FileDeleted, Sealed, Started
from ..model.text import counted

_NAMED = 6


class Diverged(Rejected):
    """Each side has commits that the other lacks."""


def check_same_project(ours: bytes, theirs: bytes, url: str) -> None:
    """A project is known by its first record, which holds a random id."""
    first = theirs[: theirs.find(b"\n") + 1]
    if format_of(first) > FORMAT:
        raise Rejected(f"{url} has a newer format than this ralph-cas reads; upgrade ralph-cas")
    if ours and first and not ours.startswith(first):
        events = (event for _, commit in decode_records(first) for event in commit.events)
        raise another_project(url, next((e.name for e in events if isinstance(e, Started)), "?"))


def another_project(url: str, name: str) -> Rejected:
    return Rejected(
        f"{url} holds another project ({name}); give this one a folder or prefix of its own, "
        "or get that one with `ralph-cas clone`"
    )


def diverged(name: str, only_ours: bytes, only_theirs: bytes) -> Diverged:
    error = Diverged(f"this project and {name} have diverged, so nothing was changed")
    error.add_note(f"only here: {_summary(only_ours)}")
    error.add_note(f"only on {name}: {_summary(only_theirs)}")
    error.add_note("`ralph-cas pull --join` keeps both, with the local work on top")
    return error


def _summary(lines: bytes) -> str:
    commits = [commit for _, commit in decode_records(lines)]
    named = (name for commit in commits for name in _names(commit.events))
    names = list(dict.fromkeys(named)) or list(dict.fromkeys(commit.op for commit in commits))
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return f"{counted(len(commits), 'commit')} ({', '.join(names[:_NAMED])}{more})"


def _names(events: list[Event]) -> Iterator[str]:
    for event in events:
        match event:
            case Added(slot=name, take=take) | FileChanged(path=name, take=take):
                yield f"{name}@v{take.version}"
            case FileDeleted(path=path):
                yield f"{path} deleted"
            case Sealed(path=path):
                yield f"lines in {path}"
