"""Which rule of the config decides each file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..model.names import MEDIA_EXTENSIONS
from ..model.patterns import Part, split_pattern
from ..model.settings import Rule, Settings
from .secrets import guards, guards_lifted, is_only_secret

# With `store.keep_everything`, this follows the config's own rules. Compare with `is`, since a
# config may have an equal rule, which its user chose.
EVERYTHING = Rule("tracked", ["*"])


class _Entry(NamedTuple):
    rule: Rule
    parts: list[Part]
    negated: bool
    lifted: list[str]

    def lifts(self, guarded: list[str]) -> bool:
        return all(self.lifted.count(guard) >= guarded.count(guard) for guard in guarded)


# A pattern's rank, and how many of its parts a folder's path has used up.
_Progress = tuple[int, int]


class _Folder:
    """The patterns that can still match below one folder, so each file is tested against few."""

    def __init__(self, entries: list[_Entry], reached: Iterable[_Progress], guarded: list[str]):
        self.entries = entries
        self.guarded = guarded
        self.alive = sorted(set(self._past_double_stars(reached)))
        self.by_name: dict[str, list[_Progress]] = {}
        self.children: dict[tuple[object, ...], _Folder] = {}
        self.wild: list[_Progress] = []
        # Those that a file directly in this folder can complete, with the test of its name.
        self.endings: list[tuple[int, Part]] = []
        for rank, used in self.alive:
            rest = entries[rank].parts[used:]
            if rest and isinstance(rest[0], str):
                self.by_name.setdefault(rest[0], []).append((rank, used))
                continue
            self.wild.append((rank, used))
            if len(rest) <= 1:
                self.endings.append((rank, rest[0] if rest else None))

    def _past_double_stars(self, reached: Iterable[_Progress]) -> Iterator[_Progress]:
        for rank, used in reached:
            yield rank, used
            while self.entries[rank].parts[used : used + 1] == [None]:
                used += 1
                yield rank, used

    def child(self, name: str, guarded: list[str]) -> "_Folder":
        reached = [(rank, used + 1) for rank, used in self.by_name.get(name, ())]
        for rank, used in self.wild:
            parts = self.entries[rank].parts
            test = parts[used] if used < len(parts) else None
            if not callable(test):
                reached.append((rank, used))
            elif test(name):
                reached.append((rank, used + 1))
        # Most siblings are alike to the rules, and share one of these.
        key = (*reached, *guarded)
        if key not in self.children:
            self.children[key] = _Folder(self.entries, reached, self.guarded + guarded)
        return self.children[key]

    def classify(self, name: str, guarded: list[str]) -> Rule | None:
        endings = self.endings
        if name in self.by_name:
            exact = [
                (rank, None)
                for rank, used in self.by_name[name]
                if used + 1 == len(self.entries[rank].parts)
            ]
            endings = sorted([*endings, *exact], key=lambda ending: ending[0])
        if self.guarded:
            guarded = self.guarded + guarded
        excepted = None
        for rank, test in endings:
            if callable(test) and not test(name):
                continue
            entry = self.entries[rank]
            rule = entry.rule
            if entry.negated:
                excepted = rule
            elif rule is excepted or (
                rule.media_only and not name.lower().endswith(MEDIA_EXTENSIONS)
            ):
                continue
            elif not guarded or entry.lifts(guarded):
                return rule
            elif rule.treat == "ignored":
                break
        return None

    def may_hold(self) -> bool:
        excepted = partly_excepted = None
        for rank, used in self.alive:
            entry = self.entries[rank]
            rule = entry.rule
            matches_all = entry.parts[used:] in ([], [bool])
            if entry.negated:
                partly_excepted = rule
                excepted = rule if matches_all else excepted
            elif rule is excepted:
                continue
            elif rule.treat != "ignored":
                if entry.lifts(self.guarded):
                    return True
            elif matches_all and not rule.media_only and rule is not partly_excepted:
                break
        return False


class Rules:
    """Paths are relative to the project, with / between folders; the root is ""."""

    def __init__(self, settings: Settings, *, is_guarded: bool = True) -> None:
        self._settings = settings
        self._guards = guards if is_guarded else lambda name, parent, *, is_folder: []
        self.keeps_everything = settings.store.keep_everything
        # The first rule wins; within a rule the last pattern does, as in .gitignore.
        entries = [
            _Entry(rule, *split_pattern(pattern), guards_lifted(pattern))
            for rule in (*settings.rule, *[EVERYTHING] * self.keeps_everything)
            for pattern in reversed(rule.patterns)
        ]
        self._folders = {"": _Folder(entries, [(rank, 0) for rank in range(len(entries))], [])}

    def classify(self, path: str) -> Rule | None:
        """The rule for a file. None if there is none, or if the file is never captured."""
        parent, _, name = path.rpartition("/")
        folder = self._folders.get(parent) or self._folder(parent)
        return folder.classify(name, self._guards(name, parent, is_folder=False))

    def is_private(self, path: str) -> bool:
        """Whether the file is a secret that no pattern names, and that would otherwise be kept."""
        if not (self.keeps_everything and is_only_secret(path)) or self.classify(path):
            return False
        return not self._unguarded.ignores(path)

    def may_hold_private(self, folder: str) -> bool:
        """Whether this is a folder of keys, or one inside it, whose files are to be kept."""
        is_secret = self.keeps_everything and is_only_secret(folder, is_folder=True)
        return is_secret and self._unguarded.may_hold(folder)

    @cached_property
    def _unguarded(self) -> "Rules":
        return Rules(self._settings, is_guarded=False)

    def keeps_any_kind(self, rule: Rule) -> bool:
        """Whether links and empty folders are kept where this rule decides."""
        return rule.treat == "tracked" or (self.keeps_everything and rule.treat != "ignored")

    @cached_property
    def by_name(self) -> "Rules":
        """These rules without their catch-alls, for a folder that can be rebuilt."""
        rules = [
            replace(rule, patterns=[each for each in rule.patterns if each != "*"])
            if rule.treat == "tracked"
            else rule
            for rule in self._settings.rule
        ]
        return Rules(Settings(replace(self._settings.store, keep_everything=False), rules))

    def ignores(self, path: str) -> bool:
        rule = self.classify(path)
        return rule is not None and rule.treat == "ignored"

    def may_hold(self, folder: str) -> bool:
        """False where no rule could keep a file at any depth below this folder."""
        return self._folder(folder.removesuffix("/")).may_hold()

    def _folder(self, path: str) -> _Folder:
        unknown = []
        while path not in self._folders:
            unknown.append(path)
            path = path.rpartition("/")[0]
        folder = self._folders[path]
        for path in reversed(unknown):
            parent, _, name = path.rpartition("/")
            outside = name == ".." or path.startswith("/")
            guarded = [".."] if outside else self._guards(name, parent, is_folder=True)
            folder = self._folders[path] = folder.child(name, guarded)
        return folder
