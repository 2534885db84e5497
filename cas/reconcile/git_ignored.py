"""Recording which tracked files git ignores, since a push leaves their content here."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from ..model.records import FileChanged, GitIgnored
from ..model.settings import Settings
from ..model.state import State
from ..store import forks, git
from .rules import EVERYTHING, Rules
from .transaction import Transaction


class Asked(NamedTuple):
    """Paths that git has been asked about, and a way to wait for those that it ignores."""

    paths: Set[str] = frozenset()
    answer: Callable[[], set[str]] = set


def newly_ignored(root: str, state: State, settings: Settings, paths: Iterable[str]) -> list[str]:
    """Of the files that no rule asks for. Raises `git.NoAnswer` where git cannot tell."""
    return sorted(_ignored_among(root, settings, _unmarked(state, paths)))


@contextmanager
def asking_ahead(root: str, settings: Settings, paths: set[str]) -> Iterator[Asked]:
    """If the paths are many, git is asked about them while the caller works on."""
    if len(paths) < forks.SMALLEST_SHARE or not settings.store.keep_everything:
        yield Asked()
        return
    with forks.meanwhile(partial(_ignored_among, root, settings, paths)) as answer:
        yield Asked(paths, answer)


def record_ignored(txn: Transaction, asked: Asked) -> None:
    """Ask about the files that a commit adds, or about all if it changes a .gitignore.

    A push asks again about every file, so a failure here lets nothing out.
    """
    changes = [each for each in txn.events if isinstance(each, FileChanged)]
    if not changes:
        return
    files = txn.state.files
    paths: Iterable[str] = [e.path for e in changes if len(files[e.path].versions) == 1]
    if any(each.path.rpartition("/")[2] == ".gitignore" for each in changes):
        paths = files
    paths = _unmarked(txn.state, paths)
    with suppress(git.NoAnswer):
        rest = _ignored_among(txn.store.root, txn.settings, paths - asked.paths)
        if ignored := rest | (asked.answer() & paths):
            txn.emit(GitIgnored(sorted(ignored)))


def _unmarked(state: State, paths: Iterable[str]) -> set[str]:
    return {path for path in paths if not state.files[path].git_ignored}


def _ignored_among(root: str, settings: Settings, paths: set[str]) -> set[str]:
    if not settings.store.keep_everything:
        return set()
    rules = Rules(settings)
    return git.surely_ignored(root, (p for p in sorted(paths) if rules.classify(p) is EVERYTHING))
