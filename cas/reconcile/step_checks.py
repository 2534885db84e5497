"""What `verify` checks of this copy's steps, and what `repair` mends."""

from ..model.text import counted
from ..store import step_journal
from ..store.layout import Layout
from ..store.plan import Action
from .findings import REPAIR, Fault, Finding
from .transaction import Transaction


def step_faults(root: str) -> list[Fault]:
    if not (count := step_journal.damaged_lines(root)):
        return []
    detail = (
        f"{counted(count, 'line')} cannot be read, so `history` has a gap that `undo` cannot "
        "take back; every version is still there for `restore`"
    )
    return [Fault(Finding("journal", _path(root), detail, REPAIR))]


def mend_steps(txn: Transaction) -> None:
    """Drop the damaged lines. The repair's own step comes first, so the numbers show the gap."""

    def drop() -> bool:
        step_journal.drop_damaged(txn.store.root, txn.staging)
        return True

    if step_journal.damaged_lines(txn.store.root):
        txn.plan.add(Action("rewrite", _path(txn.store.root)))
        txn.steps.is_always_a_step = True
        txn.afterwards.append(drop)


def _path(root: str) -> str:
    return Layout(root).relative(step_journal.path_in(root))
