"""The note that ends a join. The next join replaces it, so that notes do not pile up."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from ..model import fold
from ..model.records import Commit, Noted
from ..model.state import State

SUBJECT = "join"


class Renumbered(Struct, frozen=True):
    old: str
    new: str


class JoinNote(Struct):
    # Naming the old heads tells a manifest that has one from a store that was set back.
    replaced: list[str] = []
    renumbered: list[Renumbered] = []
    notes: list[str] = []

    def followed_by(self, later: "JoinNote") -> "JoinNote":
        """One note for both. A version that moved twice is listed by its first and last names."""
        moves = {each.old: each.new for each in later.renumbered}
        earlier = [Renumbered(each.old, moves.pop(each.new, each.new)) for each in self.renumbered]
        return JoinNote(
            list(dict.fromkeys(self.replaced + later.replaced)),
            earlier + [Renumbered(*move) for move in moves.items()],
            list(dict.fromkeys(self.notes + later.notes)),
        )


def fold_local(state: State, commits: list[tuple[str, Commit]]) -> JoinNote:
    """Fold the commits that a join will replay. Returns what its note must say of them.

    The commits that an earlier join wrote were never the head, so they go unnamed, but for its
    last one and the one that the manifest named.
    """
    note, heads = JoinNote(), []
    for head, commit in commits:
        fold.fold([(head, commit)], state)
        heads.append(head)
        for event in commit.events:
            if isinstance(event, Noted) and event.subject == SUBJECT:
                heads = [state.summary.mark.head, head] if state.summary.mark else [head]
                with suppress(msgspec.ValidationError):
                    note = note.followed_by(msgspec.convert(event.data, JoinNote))
                note, heads = note.followed_by(JoinNote(heads)), []
    return note.followed_by(JoinNote(heads))
