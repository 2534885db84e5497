"""What the hook, `run` and `watch` share: giving steps their cause, and naming busy files."""

import copy

from ..logs.masking import known_secrets, masked
from ..model import operations
from ..model.steps import Cause
from ..model.text import printable, shortened
from ..reconcile.writer import transaction
from ..store.handle import Store

_LONGEST_WORDS = 200
# Masking comes before shortening, since the masker would not know a secret that was cut in two.
_MOST_MASKED = 20_000


def cause(root: str, by: str, text: str) -> Cause:
    """A cause whose words are a command or a prompt: masked, on one line, and short."""
    safe = masked(text[:_MOST_MASKED], known_secrets(root), wary=True) if text else ""
    return Cause(by, shortened(printable(" ".join(safe.split())), _LONGEST_WORDS))


def caused_by(store: Store, by: Cause) -> Store:
    """The same store, whose snapshots have this cause."""
    twin = copy.copy(store)
    twin.cause = by
    return twin


def mark_step(store: Store, by: Cause) -> int:
    """Record a step in which no file changes, and return its number."""
    marking = caused_by(store, by._replace(is_always_a_step=True))
    with transaction(marking, operations.SNAPSHOT) as txn:
        pass
    return txn.steps.written[-1].step


def busy_message(path: str) -> str:
    return f"{path} is still being written, and is not stored yet"
