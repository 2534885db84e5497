"""Find the files that the rules keep, entering only folders that may hold some."""

import os
import stat
from collections.abc import Container, Iterable, Iterator

from msgspec import Struct

from ..model.names import folded
from ..model.settings import Rule
from ..model.side_files import INDEX
from ..store import files, git
from ..store.layout import MANIFEST, STORE
from ..tools import is_status_file
from .rebuildable import CACHE_TAG, is_audit_page, is_output_if_ignored, is_rebuildable
from .rules import EVERYTHING, Rules
from .secrets import is_only_secret, never_captured, secret_entries

_GUARDED = "never captured unless tracked by name"
REBUILDABLE = "it can be rebuilt"
REPOSITORY = "a repository's own state"
OWN_STORE = "a project with a store of its own"
SPECIAL = "not a regular file"
_IGNORED = "ignored by a rule"
UNREADABLE = "cannot be read"
NOT_UTF8 = "its name is not UTF-8"
_REPOSITORIES = (".git", ".hg", ".svn", ".jj")
_BARE_REPOSITORY = {"HEAD", "objects", "refs", "config"}


class Walk(Struct):
    files: dict[str, tuple[Rule, os.stat_result]] = {}
    private: dict[str, os.stat_result] = {}
    # Each is taken before the folder is listed, so a name added meanwhile shows as a change.
    folders: dict[str, os.stat_result] = {}
    skipped: list[tuple[str, str]] = []
    set_aside: list[str] = []  # Folders left out for what they hold.
    passed: set[str] = set()  # The settled files and folders that it came upon.
    # What is left out for a reason that can end while the folder above stays as it is.
    provisional: set[str] = set()
    # Files whose bytes are why something is left out, so that an edit of one may end that.
    deciding: dict[str, os.stat_result | None] = {}


def walk(
    root: str,
    rules: Rules,
    *,
    explain: bool = False,
    known: Container[str] = (),
    partly_kept: Container[str] = (),
    settled: Container[str] = (),
) -> Walk:
    """`skipped` names what a rule wants but cannot have; with `explain`, all that is left out.

    Files in `known` are passed over, and so are files and whole folders in `settled`. A folder in
    `partly_kept` is explained file by file.
    """
    walker = _Walker(root, rules, explain, known, partly_kept, settled)
    while walker.pending:
        walker.visit(*walker.pending.pop())
        if not walker.pending:
            walker.settle_outputs()
    walker.found.skipped.sort()
    return walker.found


class _Walker:
    def __init__(
        self,
        root: str,
        rules: Rules,
        explain: bool,
        known: Container[str],
        partly_kept: Container[str],
        settled: Container[str],
    ) -> None:
        self.settled = settled
        self.known = known
        self.partly_kept = partly_kept
        self.root = root
        self.rules = rules
        self.explain = explain
        self.found = Walk()
        self.pending = [("", rules)]
        self.outputs: list[str] = []  # Folders that can be rebuilt if git ignores them.

    def visit(self, folder: str, rules: Rules) -> None:
        try:
            entries = self.entries(folder)
            names = {entry.name for entry in entries}
            if folder and STORE in names:
                self.set_aside(folder, OWN_STORE)
                return
            if folder and rules.keeps_everything and (reason := self.why_not(folder, names)):
                rules = self.set_aside(folder, reason)
                if CACHE_TAG in names:
                    tag = f"{folder}/{CACHE_TAG}"
                    self.found.deciding[tag] = files.status_of(f"{self.root}/{tag}")
        except OSError as error:
            if not folder:
                raise
            self.skip_unreadable(folder, error)
            return
        if rules is not self.rules:
            self.found.provisional.add(folder)
            if not rules.may_hold(folder):
                return
        if folder in self.found.folders and folder and not entries and folder not in self.known:
            rule = rules.classify(f"{folder}/file")
            if rule and rules.keeps_any_kind(rule):
                self.found.files[folder] = rule, self.found.folders[folder]
            elif rules.is_private(folder):
                self.found.private[folder] = self.found.folders[folder]
            elif rules.may_hold_private(folder):  # An empty .ssh, whose own name is no secret's.
                self.found.files[folder] = EVERYTHING, self.found.folders[folder]
        prefix = f"{folder}/" if folder else ""
        if ".git" in names and rules.keeps_everything:
            self.found.set_aside.append(f"{prefix}.git")
        for entry in entries:
            path = prefix + entry.name
            try:
                if path in self.settled and rules is self.rules:
                    self.found.passed.add(path)
                elif entry.is_dir(follow_symlinks=False):
                    self.take_folder(path, rules, is_output_if_ignored(entry.name, names))
                elif entry.name.endswith(INDEX) and f"{entry.name[: -len(INDEX)]}-wal" in names:
                    self.leave_out(path, REBUILDABLE)
                elif path not in self.known:
                    self.take_file(path, entry, rules)
            except OSError as error:
                self.skip_unreadable(path, error)

    def why_not(self, folder: str, names: set[str]) -> str | None:
        """Why keeping everything does not reach this folder, if it does not."""
        if folder.rpartition("/")[2] in _REPOSITORIES or names >= _BARE_REPOSITORY:
            return REPOSITORY
        return REBUILDABLE if is_rebuildable(f"{self.root}/{folder}", names) else None

    def set_aside(self, folder: str, reason: str) -> Rules:
        """Leave a folder out. Returns the rules that may still name files in it."""
        self.leave_out(folder, reason)
        self.found.set_aside.append(folder)
        return self.rules.by_name

    def settle_outputs(self) -> None:
        """git is asked about all of them at once."""
        outputs, self.outputs = self.outputs, []
        ignored = git.ignored(self.root, outputs)
        for path in outputs:
            rules = self.set_aside(path, REBUILDABLE) if path in ignored else self.rules
            if rules.may_hold(path) or rules.may_hold_private(path):
                self.pending.append((path, rules))

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        location = os.path.join(self.root, folder)
        status = os.lstat(location)
        if not stat.S_ISDIR(status.st_mode):
            return []  # It was replaced after its parent was listed.
        self.found.folders[folder] = status
        with os.scandir(location) as listing:
            return sorted(listing, key=lambda entry: entry.name)

    def take_folder(self, path: str, rules: Rules, may_be_output: bool) -> None:
        if not (rules.may_hold(path) or rules.may_hold_private(path)):
            if self.explain and rules is self.rules and path in self.partly_kept:
                self.pending.append((path, rules))
            elif self.explain and rules is self.rules and path != STORE:
                self.explain_folder(path, may_be_output)
        elif not self.is_text(path):
            return
        elif may_be_output and rules.keeps_everything:
            self.outputs.append(path)
        else:
            self.pending.append((path, rules))

    def explain_folder(self, path: str, may_be_output: bool) -> None:
        names = set(os.listdir(f"{self.root}/{path}"))
        if may_be_output and git.ignored(self.root, [path]):
            self.skip(path, REBUILDABLE)
        elif STORE in names:
            self.skip(path, OWN_STORE)
        elif names:
            otherwise = self.why_no_rule(f"{path}/file", "no rule keeps anything in this folder")
            self.skip(path, self.why_not(path, names) or otherwise)

    def why_no_rule(self, path: str, otherwise: str) -> str:
        if self.rules.ignores(path):
            return REBUILDABLE if is_status_file(path) else _IGNORED
        if secret_entries(path):
            is_ignored = self.rules.keeps_everything and is_only_secret(path)
            return _IGNORED if is_ignored else _GUARDED
        if path.rpartition("/")[2] == ".git":  # Of a worktree or a submodule.
            return REPOSITORY
        return REBUILDABLE if never_captured(path) else otherwise

    def take_file(self, path: str, entry: os.DirEntry[str], rules: Rules) -> None:
        rule = rules.classify(path)
        if rule and rule.treat != "ignored":
            status = entry.stat(follow_symlinks=False)
            is_link = stat.S_ISLNK(status.st_mode)
            # A link that leads to no file cannot stand in for a required one.
            is_lacking = is_link and rule.required and not os.path.isfile(entry)
            if is_link and (is_lacking or not rules.keeps_any_kind(rule)):
                self.skip(path, "a symbolic link")
            elif not (is_link or stat.S_ISREG(status.st_mode)):
                # Where only the keep-everything rule asks for it, a socket is nothing to report.
                (self.leave_out if rule is EVERYTHING else self.skip)(path, SPECIAL)
            elif path.endswith((".html", ".htm")) and not is_link and is_audit_page(entry.path):
                self.found.deciding[path] = status
                self.leave_out(path, REBUILDABLE)
            elif path.isascii() or self.is_text(path):
                self.found.files[path] = rule, status
        elif rules is not self.rules:
            return
        elif rules.is_private(path):
            if not (entry.is_symlink() or entry.is_file()):
                self.leave_out(path, SPECIAL)
            elif self.is_text(path):
                self.found.private[path] = entry.stat(follow_symlinks=False)
        elif entry.is_symlink() and not rule and rules.may_hold(path) and os.path.isdir(entry):
            self.skip(path, "a symbolic link")
        elif self.explain and path not in (MANIFEST, STORE):
            self.skip(path, self.why_no_rule(path, "no rule matches"))

    def leave_out(self, path: str, reason: str) -> None:
        self.found.provisional.add(path)
        if self.explain:
            self.skip(path, reason)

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
