"""What is true of this copy of a project alone, and so cannot be in the journal that is shared."""

import msgspec
from msgspec import Struct

from ..model.settings import RemoteSettings
from . import disk, files
from .layout import Layout


class RemoteOverride(Struct, frozen=True):
    """While the config says one of `received` for a remote's name, `here` is in force."""

    received: list[RemoteSettings | None]
    here: RemoteSettings | None


class LocalFacts(Struct):
    remotes: dict[str, RemoteOverride] = {}
    holds_secrets: bool = False  # It was a pull that turned push_secrets on.
    # Content that the journal names and this copy lacks on purpose; see `Vault.is_absent`.
    withheld: set[str] = set()


def load(root: str) -> LocalFacts:
    for path in _copies(root):
        try:
            return msgspec.json.decode(files.read_bytes(path) or b"", type=LocalFacts)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
    return LocalFacts()


def save(root: str, facts: LocalFacts) -> None:
    """Call with the lock held."""
    if facts != load(root):
        for path in _copies(root):
            disk.replace(path, [msgspec.json.encode(facts, order="sorted")])


def _copies(root: str) -> tuple[str, str]:
    layout = Layout(root)
    return f"{layout.vault}/local.json", f"{layout.store}/local.json"
