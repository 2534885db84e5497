"""Recording which tracked files git ignores, since a push leaves their content here."""

import os
from collections.abc import Iterable

from ..model.records import FileChanged, GitIgnored
from ..model.settings import Settings
from ..model.state import State
from ..store import git
from .rules import EVERYTHING, Rules
from .transaction import Transaction


def newly_ignored(root: str, state: State, settings: Settings, paths: Iterable[str]) -> list[str]:
    """Of the files that no rule asks for. Raises `git.NoAnswer` where git cannot tell."""
    if not settings.store.keep_everything:
        return []
    rules = Rules(settings)
    unasked = (path for path in paths if rules.classify(path) is EVERYTHING)
    return sorted(git.surely_ignored(root, (p for p in unasked if not state.files[p].git_ignored)))


def record_ignored(txn: Transaction) -> None:
    """Ask about the files that a commit adds, or about all if it changes a .gitignore.

    A push asks again about every file, so a failure here lets nothing out.
    """
    changes = [each for each in txn.events if isinstance(each, FileChanged)]
    if not changes:
        return
    files = txn.state.files
    paths: Iterable[str] = [e.path for e in changes if len(files[e.path].versions) == 1]
    if any(os.path.basename(each.path) == ".gitignore" for each in changes):
        paths = files
    try:
        ignored = newly_ignored(txn.store.root, txn.state, txn.settings, paths)
    except git.NoAnswer:
        return
    if ignored:
        txn.emit(GitIgnored(ignored))
