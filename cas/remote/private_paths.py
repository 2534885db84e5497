"""Keeping a pull away from the private files, of which a remote knows nothing."""

import shlex

from ..model.errors import Rejected
from ..model.state import State
from ..reconcile.private import is_private
from ..reconcile.rules import Rules
from ..reconcile.walk import walk


def check_private_files(root: str, ours: State, theirs: State) -> None:
    """Refuse a history that shares a path which is private here.

    Its file would replace the local one, or else its rule would have the local one pushed.
    """
    if not (ours.summary.config and theirs.summary.config):
        return
    old, new = Rules(ours.summary.config.settings), Rules(theirs.summary.config.settings)
    for path in sorted(walk(root, old).private) if old.keeps_everything else ():
        rule = new.classify(path)
        is_shared = (rule and rule.treat != "ignored") or not is_private(theirs, old, path)
        if is_shared and is_private(ours, old, path):
            raise Rejected(
                f"{path} is private here, and the remote's history shares it, so nothing was "
                f"changed; move it away, or share it too with `ralph-cas track {shlex.quote(path)}`"
            )
