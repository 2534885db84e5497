"""Find the files that the rules keep, entering only folders that may hold some."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from ..model.names import folded
from ..model.settings import Rule
from ..store import files
from ..store.layout import MANIFEST, STORE
from .rules import Rules
from .secrets import never_captured

_GUARDED = "never captured unless tracked by name"
UNREADABLE = "cannot be read"
NOT_UTF8 = "its name is not UTF-8"


@dataclass
class Walk:
    files: dict[str, tuple[Rule, os.stat_result]] = field(default_factory=dict)
    # Each is taken before the folder is listed, so a name added meanwhile shows as a change.
    folders: dict[str, os.stat_result] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)


def walk(root: str, rules: Rules, *, explain: bool = False, known: Container[str] = ()) -> Walk:
    """`skipped` names what a rule wants but cannot have; with `explain`, all that is left out.

    Files in `known` are passed over.
    """
    walker = _Walker(root, rules, explain, known)
    while walker.pending:
        walker.visit(walker.pending.pop())
    walker.found.skipped.sort()
    return walker.found


class _Walker:
    def __init__(self, root: str, rules: Rules, explain: bool, known: Container[str]) -> None:
        self.known = known
        self.root = root
        self.rules = rules
        self.explain = explain
        self.found = Walk()
        self.pending = [""]

    def visit(self, folder: str) -> None:
        try:
            entries = self.entries(folder)
        except OSError as error:
            if not folder:
                raise
            self.skip_unreadable(folder, error)
            return
        if folder and any(entry.name == STORE for entry in entries):
            if self.explain:
                self.skip(folder, "a project with a store of its own")
            return
        if folder in self.found.folders and folder and not entries and folder not in self.known:
            rule = self.rules.classify(f"{folder}/file")
            if rule and self.rules.keeps_any_kind(rule):
                self.found.files[folder] = rule, self.found.folders[folder]
        prefix = f"{folder}/" if folder else ""
        for entry in entries:
            path = prefix + entry.name
            try:
                if entry.is_dir(follow_symlinks=False):
                    self.take_folder(path)
                elif path not in self.known:
                    self.take_file(path, entry)
            except OSError as error:
                self.skip_unreadable(path, error)

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        location = os.path.join(self.root, folder)
        status = os.lstat(location)
        if not stat.S_ISDIR(status.st_mode):
            return []  # It was replaced after its parent was listed.
        self.found.folders[folder] = status
        with os.scandir(location) as listing:
            return sorted(listing, key=lambda entry: entry.name)

    def take_folder(self, path: str) -> None:
        if not self.rules.may_hold(path):
            if self.explain and path != STORE:
                guarded = never_captured(f"{path}/file")
                self.skip(path, _GUARDED if guarded else "no rule keeps anything in this folder")
        elif self.is_text(path):
            self.pending.append(path)

    def take_file(self, path: str, entry: os.DirEntry[str]) -> None:
        rule = self.rules.classify(path)
        if rule and rule.treat != "ignored":
            status = entry.stat(follow_symlinks=False)
            is_link = stat.S_ISLNK(status.st_mode)
            # A link that leads to no file cannot stand in for a required one.
            is_lacking = is_link and rule.required and not os.path.isfile(entry)
            if is_link and (is_lacking or not self.rules.keeps_any_kind(rule)):
                self.skip(path, "a symbolic link")
            elif not (is_link or stat.S_ISREG(status.st_mode)):
                self.skip(path, "not a regular file")
            elif path.isascii() or self.is_text(path):
                self.found.files[path] = rule, status
        elif entry.is_symlink() and self.rules.may_hold(path) and os.path.isdir(entry):
            self.skip(path, "a symbolic link")
        elif self.explain and path != MANIFEST:
            unmatched = _GUARDED if never_captured(path) else "no rule matches"
            self.skip(path, "ignored by a rule" if rule else unmatched)

    def is_text(self, path: str) -> bool:
        """Records hold paths as UTF-8, so any other name is reported instead."""
        if _printable(path) == path:
            return True
        self.skip(path, NOT_UTF8)
        return False

    def skip_unreadable(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.skip(path, f"{UNREADABLE}: {error.strerror}")

    def skip(self, path: str, reason: str) -> None:
        self.found.skipped.append((_printable(path), reason))


def _printable(path: str) -> str:
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def aliases(root: str, paths: Iterable[str]) -> Iterator[list[str]]:
    """Each group of the paths that are one name in one folder, however they are spelt."""
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(folded(path), []).append(path)
    for group in (group for group in alike.values() if group[1:]):
        by_inode: dict[int, list[str]] = {}
        for path in sorted(group):
            if status := files.status_of(f"{root}/{path}"):
                by_inode.setdefault(status.st_ino, []).append(path)
        for same in by_inode.values():
            # Hard links share an inode too, but each is listed as it is spelt.
            if same[1:] and not all(_is_listed(root, path) for path in same):
                yield same


def _is_listed(root: str, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return name in os.listdir(f"{root}/{folder}") and (not folder or _is_listed(root, folder))
