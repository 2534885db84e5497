"""What verify reports."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from .transaction import Transaction

REPAIR = "ralph-cas repair"
SNAPSHOT = "ralph-cas snapshot"
NOTE_KINDS = ("untracked", "unlinked", "changed", "unsealed", "invalid-entry", "unstored")


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: str
    path: str
    detail: str
    fix: str | None
    line: int | None = None


class Checked(Struct, frozen=True):
    files: int
    bytes: int


class Verdict(Struct, frozen=True, omit_defaults=True):
    ok: bool
    head: str | None
    checked: Checked
    problems: list[Finding]
    notes: list[Finding]
    quick: bool = False  # Sizes were checked, and content was not read.


class Fault(Struct, frozen=True):
    """A finding, and how repair mends it: by settling a slot's digest, or by a step of its own."""

    finding: Finding
    slot: str | None = None
    digest: str | None = None
    mend: "Callable[[Transaction], object] | None" = None
