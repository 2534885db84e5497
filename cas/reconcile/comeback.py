"""Linking what a store has lost back from its shelter. A repair then rebuilds the rest from it."""

import os
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.state import State
from ..store import disk, files, history, identity, lock, shelter
from ..store.handle import Store
from ..store.layout import STORE, Layout
from ..store.plan import Action
from .findings import Finding
from .manifest_file import ManifestFile


class Comeback(Struct, frozen=True):
    """What the shelter has to give back."""

    shelter: str
    names: list[str]
    detail: str
    is_whole: bool = False  # The store is gone, so that absent working files are losses too.

    def finding(self, root: str) -> Finding:
        """Ask after the repair, which gives a worktree its `.git` file back."""
        lacks_git = self.is_whole and not os.path.exists(f"{root}/.git")
        return Finding("missing", STORE, self.detail + "; .git was not kept" * lacks_git, None)

    @property
    def actions(self) -> list[Action]:
        return [Action("store", f"{STORE}/vault/{name}") for name in self.names]


def plan(root: str) -> Comeback | None:
    """None where there is no shelter, or it has nothing that the store lacks."""
    layout = Layout(root)
    has_journal = history.exists(root)
    source = shelter.find(root)
    if source is None and not has_journal and identity.read_mark(root) is None:
        source = next((each for each in shelter.left_behind(root) if _fits(each, root)), None)
    if source is None:
        return None
    absent = [n for n in shelter.names_in(source) if not os.path.lexists(f"{layout.vault}/{n}")]
    is_ahead = shelter.is_ahead(source, root)
    # Even a damaged journal is worth having where there is none, since a repair salvages it.
    if is_ahead or (shelter.JOURNAL in absent and not has_journal):
        # Also those that are here: they may be from the older store, or not be synced yet.
        names = [n for n in shelter.names_in(source) if n != identity.MARK or n in absent]
        if has_journal:
            return Comeback(source, names, "the shelter had records that the store had lost")
        detail = "the store was gone, and came back from its shelter"
        detail += "" if is_ahead else ", whose journal was damaged"
        return Comeback(source, names, detail, is_whole=True)
    # A journal that is merely absent is mended from its twin.
    names = [name for name in absent if name.endswith(".jsonl") and name != shelter.JOURNAL]
    if any(map(shelter.is_content, absent)):
        names += shelter.only_sheltered(source, root, history.load(root).state)
    return Comeback(source, names, "lost files came back from the shelter") if names else None


def carry_out(store: Store) -> Comeback | None:
    """Link the files back, the journal last as it names the rest. It can be stopped and rerun."""
    root, layout = store.root, store.layout
    if plan(root) is None:
        return None
    disk.make_durably(layout.vault)
    with lock.exclusive(store, operations.REPAIR.name):
        if (found := plan(root)) is None:
            return None  # Another process has done it meanwhile.
        if found.is_whole:
            mark_rebuilding(store)
        names = [name for name in found.names if name != shelter.JOURNAL]
        shelter.link_all(found.shelter, layout.vault, names, thorough=True)
        if identity.read_mark(root) is None or found.is_whole:
            _take_identity(root, found.shelter)
        if shelter.JOURNAL in found.names:
            shelter.link_all(found.shelter, layout.vault, [shelter.JOURNAL])
    return found


def rebuilding(store: Store) -> str:
    return f"{store.layout.vault}/rebuilding"


def mark_rebuilding(store: Store) -> None:
    """Note that the store was lost. A repair that is killed will have removed the other signs."""
    with suppress(FileExistsError):
        disk.write_new(rebuilding(store), [])
    disk.sync(store.layout.vault)


def _take_identity(root: str, source: str) -> None:
    """Write a mark with the shelter's id. The old one names the lost vault's path and inode."""
    copy_id = os.path.basename(os.path.dirname(source))
    mark = identity.read_mark(root) or identity.Mark(copy_id, b"", 0)
    identity.write_mark(root, identity.placed(replace(mark, id=copy_id), root))


def _fits(source: str, root: str) -> bool:
    """False if the manifest names another history, so that another project is at this path now."""
    head = ManifestFile(root, State()).head
    return not head or head.encode() in (files.read_bytes(f"{source}/{shelter.JOURNAL}") or b"")
