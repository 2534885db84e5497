"""What verify reports."""

from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from .converge import Work

REPAIR = "ralph-cas repair"
SNAPSHOT = "ralph-cas snapshot"
# In a finding's detail, each of these starts advice on what to do instead of a repair.
OR_SNAPSHOT = f"; `{SNAPSHOT}`"
OR_ON_PURPOSE = "; if it was moved or deleted on purpose"
NOTE_KINDS = (
    "untracked",
    "unlinked",
    "changed",
    "unsealed",
    "invalid-entry",
    "unstored",
    "hook",
    "secret",
)


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: str
    path: str
    detail: str
    fix: str | None
    line: int | None = None

    @property
    def is_problem(self) -> bool:
        return self.kind not in NOTE_KINDS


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
    """A finding, and the work for the planner that mends it, if any does."""

    finding: Finding
    work: "Work | None" = None
    unrecorded: str | None = None  # A slot whose new takes must be recorded before that work.
