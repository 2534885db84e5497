"""Starting to keep a project: every file that cannot be rebuilt, by its tools' rules if any."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from ..model.errors import CasError, Rejected
from ..model.operations import ADOPT, Operation
from ..model.settings import Owner
from ..model.state import State
from ..model.text import counted, first_few
from ..reconcile import config_file
from ..reconcile.manifest_file import ManifestFile, check_parses
from ..reconcile.writer import Writer
from ..store.handle import Progress, Store
from ..store.layout import STORE
from .free_space import check_free_space
from .presets import adopted_config, detect
from .scan import as_left_out, left_out, recorded_digests, scan, unprotected_line
from .snapshot import Snapshot, look_ahead, snapshot

_SYSTEM_FOLDERS = (
    *("/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/media", "/mnt", "/opt", "/proc", "/run"),
    *("/sbin", "/srv", "/sys", "/tmp", "/usr", "/usr/local", "/var", "/var/lib", "/var/tmp"),
    *("/Applications", "/Library", "/System", "/Users", "/Volumes", "/private"),
)
_ACCOUNT_FOLDERS = (".cache", ".config", ".local", ".local/share", "Library")


class Planned(Struct, frozen=True, gc=False):
    path: str
    treat: str
    owner: Owner | None
    size: int


class Adoption(Struct, frozen=True):
    tools: list[str]
    files: list[Planned]
    skipped: list[tuple[str, str]]
    needed_bytes: int  # For the vault's copies, where there are no reflinks.
    snapshot: Snapshot | None  # None for a dry run.

    def exceptions(self) -> Iterator[str]:
        """A line for each kind of file that is not kept as the others are."""
        left = as_left_out(self.skipped)
        kinds = {
            "private, and kept only in your data folder": sorted(
                each.path for each in self.files if each.treat == "private"
            ),
            "left out, as it can be rebuilt": [each.path for each in left if each.can_be_rebuilt],
            "left as it is": [
                each.path for each in left if not (each.can_be_rebuilt or each.is_at_risk)
            ],
        }
        yield from (f"{kind}: {first_few(paths)}" for kind, paths in kinds.items() if paths)
        yield from filter(None, [unprotected_line(left)])


def adopt(
    store: Store,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    op: Operation = ADOPT,
    before_snapshot: Callable[[], object] = lambda: None,
) -> Adoption:
    root = store.root
    if reason := why_too_broad(root):
        raise Rejected(f"{root} is {reason}, too much to keep; go to a project's own folder")
    tools = detect(root)
    state, _ = look_ahead(root)
    check_parses(ManifestFile(root, state), state)
    current = config_file.edited(root, state) or state.summary.config
    settings = adopted_config(root, current, tools).settings
    scanned = scan(root, state, settings, explain=True)
    planned = [
        Planned(path, treat, rule.owner if rule and treat == "tracked" else None, _size(status))
        for treat, group in (
            ("slot", scanned.slots),
            ("tracked", scanned.tracked),
            ("log", scanned.logs),
            ("private", scanned.private),
        )
        for path, status in sorted(group.items())
        for rule in [scanned.rules.classify(path) if treat == "tracked" else None]
    ]
    stored = {*recorded_digests(state), *state.summary.logs, *scanned.private}
    needed = sum(each.size for each in planned if each.path not in stored)
    if dry_run:
        return Adoption(tools, planned, scanned.skipped, needed, None)
    check_free_space(root, needed)
    with (
        Writer(store, creates=True, mends=True) as writer,
        writer.transaction(op) as txn,
    ):
        config_file.change_to(txn, adopted_config(root, config_file.in_force(txn), tools))
    before_snapshot()
    result = snapshot(store, op=op, progress=progress)
    return Adoption(tools, planned, sorted({*scanned.skipped, *result.skipped}), needed, result)


def _size(status: os.stat_result) -> int:
    return 0 if stat.S_ISDIR(status.st_mode) else status.st_size


def why_too_broad(root: str) -> str | None:
    """What this folder is, if it holds a whole account or system and not one project."""
    home = os.path.realpath(os.path.expanduser("~"))
    if root == "/":
        return "the root of the file system"
    if root in (home, "/root") or os.path.dirname(root) in ("/home", "/Users"):
        return "a home folder"
    if home.startswith(f"{root}/"):
        return "a folder above the home folder"
    shared = (*_SYSTEM_FOLDERS, *(f"{home}/{name}" for name in _ACCOUNT_FOLDERS))
    return "a folder that all programs share" if root in map(os.path.realpath, shared) else None


def adopt_if_new(store: Store, before_snapshot: Callable[[], object] = lambda: None) -> None:
    """Start a store where there never was one. One that was lost is not replaced unasked."""
    if not (os.path.isdir(store.path(STORE)) or ManifestFile(store.root, State()).head):
        done = adopt(store, op=ADOPT._replace(spares_git=True), before_snapshot=before_snapshot)
        count = counted(len(done.files), "file")
        store.warn(f"there was no store in {store.root}; adopted {count}")
        for line in done.exceptions():
            store.warn(line)
        return
    with suppress(CasError, OSError):  # The command itself says what is wrong with the store.
        keeps_everything = look_ahead(store.root)[1].store.keep_everything
        if not keeps_everything and (left := unprotected_line(left_out(store))):
            store.warn(f"{left}; `ralph-cas adopt` keeps every file that cannot be rebuilt")
