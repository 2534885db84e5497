"""What the journal holds: commits, each a list of events. SPEC.md gives their meaning."""

from typing import Any, Literal

from msgspec import Struct

from .settings import Settings

FORMAT = 2
LATEST_MTIME_NS = (1 << 63) - 1
LOST_RECORDS = "lost-records"  # The subject of a note that says which numbers are spent.
UNKNOWN_PATH = "(unknown)"  # For the rescue of content that only a lost record named.

# put: handed to the store. found: written by another program. The others are made by the store.
Origin = Literal["put", "found", "demoted", "restored"]
# A link's content is the bytes of its target. A folder is kept only if empty, and has no content.
FileKind = Literal["file", "link", "folder"]
Breach = Literal["log-truncated", "log-edited", "log-reordered"]


class Version(Struct, frozen=True, omit_defaults=True, gc=False):
    """One take of a slot, or one state of a tracked file."""

    version: int
    blake3: str
    size: int
    mode: int  # Who may read a stored copy: the permissions, less those that its folders deny.
    created: str  # For a found file: what its manifest said, else its mtime.
    origin: Origin = "put"
    ext: str = ""
    file: str | None = None  # Its .vN name, once it has one.
    note: str | None = None
    meta: dict[str, str] | None = None
    demoted_from: int | None = None
    inputs: tuple["Input", ...] = ()
    purged: bool = False
    # Only a tracked file has these, and only from format 2 on.
    kind: FileKind = "file"
    exact_mode: int | None = None  # Its own nine permission bits. A link has none.
    mtime_ns: int | None = None
    folder_modes: tuple[int, ...] = ()  # Of the folders above it, from the top down.
    # Set for a SQLite database: the suffix and digest of each side file that is part of this state.
    sides: tuple[tuple[str, str], ...] | None = None

    @property
    def digests(self) -> list[str]:
        """All the content that it takes to bring this version back."""
        return [self.blake3, *(digest for _, digest in self.sides or ())]

    @property
    def own_mode(self) -> int:
        """The permissions that it comes back with."""
        return self.mode if self.exact_mode is None else self.exact_mode


class Input(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a version was made from."""

    blake3: str
    name: str | None = None
    version: int | None = None


class _Event(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Started(_Event, tag="start", frozen=True):
    format: int
    project: str
    name: str


class Upgraded(_Event, tag="upgrade", frozen=True):
    """A store of an earlier format has this one from here on. Release 0.1.0 stops at it."""

    format: int


class Configured(_Event, tag="config", frozen=True):
    text: str
    settings: Settings


class Added(_Event, tag="version", frozen=True):
    slot: str
    kind: str
    stem: str
    take: Version
    vacant: bool = False  # Found under a .vN name, with nothing at the current name.


class Archived(_Event, tag="archive", frozen=True):
    slot: str
    version: int
    file: str


class Promoted(_Event, tag="promote", frozen=True):
    slot: str
    version: int


class Removed(_Event, tag="remove", frozen=True):
    """The slot has no names from here on, until a version is added or promoted."""

    slot: str


class Moved(_Event, tag="move", frozen=True):
    """The slot has this name and this stem from here on."""

    slot: str
    name: str
    stem: str


class Credited(_Event, tag="credit", frozen=True):
    """The log entries of these times that use this name or this stem are about `slot`."""

    slot: str
    name: str
    stem: str
    times: list[str]


class Tagged(_Event, tag="tag", frozen=True):
    name: str
    tag: str
    version: int | None  # None takes the tag away.
    tracked: bool = False


class FileChanged(_Event, tag="file", frozen=True):
    path: str
    take: Version


class FileDeleted(_Event, tag="delete", frozen=True):
    path: str


class Narrowed(_Event, tag="narrow", frozen=True):
    """Versions with these digests lose the permissions that `mode` denies to other people."""

    name: str
    digests: list[str]
    mode: int
    tracked: bool = False
    folder_modes: tuple[int, ...] = ()  # Those above a tracked file now, from the top down.


class Rescued(_Event, tag="rescue", frozen=True):
    path: str
    blake3: str
    size: int


class Sealed(_Event, tag="seal", frozen=True):
    """Whole lines of a log. A seal replaces any earlier ones from its offset on."""

    path: str
    offset: int
    length: int
    blake3: str
    chain: str  # Over every line up to this seal's end.
    text: str | None = None  # The bytes themselves when short; else the vault has them.
    ours: int = 0  # How many of the last bytes the store itself appends.
    at: int | None = None  # Where they go in a damaged file, which is not at `offset`.


class Breached(_Event, tag="breach", frozen=True):
    path: str
    kind: Breach
    line: int
    found: str | None = None  # The digest of the file as found.


class Mended(_Event, tag="mend", frozen=True):
    path: str


class Accepted(_Event, tag="accept", frozen=True):
    """A rewritten log starts again from nothing."""

    path: str
    reason: str
    old: str | None = None  # The digest of all that was sealed before.


class ForeignKeys(_Event, tag="manifest", frozen=True):
    """What other tools keep in the manifest. A slot's None takes its keys away."""

    top: dict[str, Any]
    slots: dict[str, Any]


class Purged(_Event, tag="purge", frozen=True):
    versions: list[tuple[str, int]]
    files: list[tuple[str, int]]
    rescued: list[str]
    freed: list[str]
    heirs: dict[str, str | None]  # The slot that each object which stays now serves.


class Masked(Struct, frozen=True):
    """What a redaction did to one record."""

    edges: list[int]  # Where each overwritten range of its body starts and ends.
    digest: str  # Of its free text afterwards.


class Redacted(_Event, tag="redact", frozen=True):
    """A secret was overwritten in earlier records. A purge in the same commit frees content."""

    records: dict[str, Masked]  # By their hashes, which do not change.
    logs: dict[str, tuple[str, str]] = {}  # Each changed log's chain before and with its last seal.
    seals: dict[str, str] = {}  # For sealed lines in the vault, the digest of their masked copy.
    texts: dict[str, str] = {}  # For a long text's stand-in, that of the masked text.
    erased: list[str] = []  # The content that held the secret.


class Thinned(_Event, tag="thin", frozen=True):
    """One copy dropped this content to keep to its budget. Any other copy may still have it."""

    digests: list[str]


class GitIgnored(_Event, tag="git-ignored", frozen=True):
    """git was seen to ignore these tracked files, so a push may leave their content out."""

    paths: list[str]


class Repaired(_Event, tag="repair", frozen=True):
    kind: str
    path: str
    detail: str


class Noted(_Event, tag="note", frozen=True):
    """A fact for the record, such as a run, that changes no file."""

    subject: str
    data: dict[str, Any]


Event = (
    Started
    | Upgraded
    | Configured
    | Added
    | Archived
    | Promoted
    | Removed
    | Moved
    | Credited
    | Tagged
    | FileChanged
    | FileDeleted
    | Narrowed
    | Rescued
    | Sealed
    | Breached
    | Mended
    | Accepted
    | ForeignKeys
    | Purged
    | Redacted
    | Thinned
    | GitIgnored
    | Repaired
    | Noted
)


class Commit(Struct, frozen=True):
    time: str
    op: str
    events: list[Event]
