"""What config.toml says. pydantic validates these classes and msgspec records them."""

from dataclasses import dataclass, field
from typing import Literal

Treatment = Literal["slot", "tracked", "log", "ignored"]
Owner = Literal["user", "agent", "shared"]


@dataclass(frozen=True)
class Rule:
    """A [[rule]] table."""

    treat: Treatment
    patterns: list[str]
    owner: Owner = "agent"
    required: bool = False  # Once the file is recorded, its absence is a problem.
    media_only: bool = False
    keep_last: int | None = None  # A tracked file's earlier states are thinned.


@dataclass(frozen=True)
class RemoteSettings:
    """A [remotes.NAME] table."""

    url: str
    auto: bool = False
    everything: bool = False  # It also gets the files that git ignores.


@dataclass(frozen=True)
class StoreSettings:
    """The [store] table."""

    min_free_mb: int
    push_secrets: bool = False
    keep_everything: bool = False  # A file that no rule matches is tracked.
    max_history_gb: float | None = None


@dataclass(frozen=True)
class Settings:
    """The whole file."""

    # Required, and last in the file, so that an emptied or cut config is never taken for an edit.
    store: StoreSettings
    rule: list[Rule] = field(default_factory=list)
    remotes: dict[str, RemoteSettings] = field(default_factory=dict)
