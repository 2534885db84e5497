"""The shelter: a second name, outside the project, for every file of its vault.

It is made of hard links alone. Content never changes, so its link is made once. The journal is
appended to in place, so the shelter's is the very same file.
"""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..model.chain import HASH_END, valid_prefix
from ..model.state import State
from . import cache, disk, files, git, home, identity, pending
from .handle import Store
from .identity import MARK, RECORD
from .layout import STORE, Layout

if TYPE_CHECKING:
    from .vault import Vault

_CONTENT = ("objects", "entries", "packs")
JOURNAL = "journal.jsonl"
_SPARE = "link.tmp"
_IN_STEP = "sheltered"  # In the cache: the shelter and the head for which it lacks nothing.


def places(root: str) -> Iterator[str]:
    """The folders in which this project's shelter may lie, the best first."""
    if projects := home.projects_folder():
        yield projects
    top = os.environ.get("RALPH_CAS_VOLUME") or identity.mount_point_of(root)
    yield os.path.join(os.path.realpath(top), f".ralph-cas-shelters-{os.geteuid()}")
    with suppress(OSError):
        if found := git.folders_of(root):
            _, common = found
            yield f"{os.path.realpath(common)}/ralph-cas-shelters"


def folders_in(place: str) -> list[str]:
    """One for each copy of a project. Its shelter, if it has one here, is `vault` in it."""
    names = os.listdir(place) if disk.is_ours(place) else []
    return [f"{place}/{name}" for name in sorted(names) if os.path.isdir(f"{place}/{name}")]


def of_copy(root: str, copy_id: str) -> str | None:
    """The shelter of the copy with this id, which is or was at `root`."""
    for place in places(root):
        shelter = f"{place}/{copy_id}/vault"
        is_usable = os.path.isdir(shelter) and disk.is_ours(place)
        # A move to another file system leaves behind a shelter to which nothing can be linked.
        if is_usable and os.stat(shelter).st_dev == identity.device_of(Layout(root).vault):
            return shelter
    return None


def find(root: str) -> str | None:
    """This copy's shelter."""
    return of_copy(root, mark.id) if (mark := identity.find(root)) else None


def holds_link(path: str, status: os.stat_result) -> bool:
    """Whether this file is at the top of a vault, and one of its links is that vault's shelter."""
    root, _, name = path.rpartition(f"/{STORE}/vault/")
    shelter = find(root) if root else None
    return shelter is not None and _is_same(status, files.status_of(f"{shelter}/{name}"))


def lags(root: str) -> bool:
    """Whether the last writer could not bring this copy's shelter in line with the vault."""
    return bool(find(root)) and cache.load(root, _IN_STEP, bytes) == b""


def is_ahead(shelter: str, root: str) -> bool:
    """Whether the shelter's history goes on from where the store's ends."""
    if _shares_journal(shelter, root):
        return False
    from .journal import scan

    sheltered, here = files.read_bytes(f"{shelter}/{JOURNAL}") or b"", scan(root).data
    return sheltered.startswith(here) and valid_prefix(sheltered)[1] > len(here)


def left_behind(root: str) -> list[str]:
    """The shelters of projects that were last seen at this path, the latest first.

    Those whose journal has another name come last, since their project may only have been moved.
    """
    found = []
    for folder in (folder for place in places(root) for folder in folders_in(place)):
        record, journal = identity.read_record(folder), f"{folder}/vault/{JOURNAL}"
        status = files.status_of(journal) if record and record.root == root else None
        if status and (status.st_size or any(map(is_content, names_in(f"{folder}/vault")))):
            found.append((status.st_nlink == 1, status.st_mtime_ns, f"{folder}/vault"))
    return [shelter for *_, shelter in sorted(found, reverse=True)]


def out_of_reach(root: str) -> dict[str, str]:
    """The shelters that may have this project's content and follow none of its changes.

    Each comes with the path at which its project was last seen. They are those of earlier stores
    at this path, and those with this project's first record whose copy is gone or went another way.
    """
    found = dict.fromkeys(left_behind(root), root)
    ours = _first_record(Layout(root).vault)
    for folder in (folder for place in places(root) for folder in folders_in(place)):
        status = files.status_of(f"{folder}/vault/{JOURNAL}")
        record = identity.read_record(folder) if status and status.st_nlink == 1 else None
        if record and _first_record(f"{folder}/vault") == ours:
            found[f"{folder}/vault"] = record.root
    own = find(root)
    return {shelter: path for shelter, path in found.items() if shelter != own}


def _first_record(vault: str) -> bytes:
    """Its start, which has its hash and so stands for the project."""
    with suppress(OSError):
        return files.read_at(f"{vault}/{JOURNAL}", 0, HASH_END)
    return b""


def as_vault(shelter: str) -> "Vault":
    """For reading the content of a shelter that has no project around it."""
    from .survey import Survey
    from .vault import Vault

    survey = Survey(os.path.dirname(shelter))
    survey.layout.vault = shelter
    return Vault(survey)


def advice(root: str) -> str | None:
    """What to tell a user who finds no store at a path that has a shelter."""
    with suppress(OSError):
        if left_behind(root):
            return (
                f"the store in {root} is gone; `ralph-cas repair` brings it back from its "
                "shelter, and `ralph-cas adopt` starts afresh"
            )
    return None


def note_move(root: str) -> None:
    """Have the shelter follow a move at once, so that even a command that reads leaves it found."""
    with suppress(OSError):
        mark = identity.read_mark(root)
        if mark and os.fsdecode(mark.path) != root and (shelter := find(root)):
            _register(shelter, root)


def names_in(vault: str) -> list[str]:
    """The files that a vault and its shelter share, with the journal last."""
    content = (
        f"{folder}/{name}"[len(vault) + 1 :]
        for top in _CONTENT
        for folder, _, names in os.walk(f"{vault}/{top}")
        for name in names
    )
    return [*sorted(content), *_records_in(vault)]


def _records_in(vault: str) -> list[str]:
    names = os.listdir(vault) if os.path.isdir(vault) else []
    shared = (name for name in names if name.endswith(".jsonl") or name in (MARK, "local.json"))
    return sorted(shared, key=lambda name: (name == JOURNAL, name))


def is_content(name: str) -> bool:
    return name.partition("/")[0] in _CONTENT


def _content_among(paths: Iterable[str]) -> list[str]:
    """Of paths from the project's root, the names in the vault of those that are content."""
    prefix = f"{STORE}/vault/"
    named = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
    return sorted(filter(is_content, named))


def link_all(
    source: str, target: str, names: Iterable[str], *, thorough: bool = False
) -> list[str]:
    """Durably give these files of one folder the same names in another. Returns those it lacks.

    With `thorough`, links that were there already are synced too: their maker may have died.
    """
    changed: set[str] = set()
    lacking = []
    make_folders = functools.cache(disk.make_folders)
    for name in names:
        if not files.is_file(status := files.status_of(f"{source}/{name}")):
            lacking += [] if status else [name]
            continue
        path = f"{target}/{name}"
        made_in = make_folders(folder := path.rpartition("/")[0])
        if made_in or (there := files.status_of(path)) is None:
            disk.link(f"{source}/{name}", path)
            changed.update(made_in, [folder])
        elif not _is_same(status, there):
            disk.remove_if_there(f"{target}/{_SPARE}")
            disk.link(f"{source}/{name}", f"{target}/{_SPARE}")
            disk.rename(f"{target}/{_SPARE}", path)
            changed.add(folder)
        if thorough:
            changed.update((folder, f"{target}/{name.partition('/')[0]}", target))
    disk.sync_many(sorted(filter(os.path.isdir, changed)))
    return lacking


def only_sheltered(shelter: str, root: str, state: State) -> list[str]:
    """The files with content that the history needs and the vault has lost."""
    from .vault import Vault

    vault, top = Vault.of(root), Layout(root).vault
    extra = (n for n in names_in(shelter) if is_content(n) and not os.path.lexists(f"{top}/{n}"))
    return [
        name
        for name in extra
        if any(d in state.objects and not vault.has(d) for d in _digests_in(shelter, name))
    ]


def _digests_in(shelter: str, name: str) -> Iterable[str]:
    form, _, rest = name.partition("/")
    if form != "packs":
        return [rest.replace("/", "")]
    from ..encoding.pack import Pack

    path = f"{shelter}/{name}"
    return (
        digest for digest, _ in Pack(functools.partial(files.read_at, path), os.path.getsize(path))
    )


class Keeper:
    """Keeps the shelter up to date during one hold of the lock. No failure of it is raised.

    While the shelter is in step, a commit costs it only the files that the commit names. After a
    crash, a failure or a write that it did not see, it is compared with the whole vault.
    """

    def __init__(self, store: Store) -> None:
        """Call before the writer has changed anything in the store."""
        self._store = store
        self._root, self._vault = store.root, store.layout.vault
        self._shelter: str | None = None
        self._follows = False  # Its journal is the same file as the vault's.
        self._is_in_step = False  # It is known to lack nothing.
        self._is_first = False  # The store has no journal yet.
        self._touched: set[str] = set()
        with suppress(OSError):
            self._is_first = not any(map(os.path.exists, store.layout.journals))
            if shelter := find(self._root):
                self._shelter, self._follows = shelter, _shares_journal(shelter, self._root)
                is_noted = cache.load(self._root, _IN_STEP, bytes) == self._sign(shelter)
                self._is_in_step = self._follows and is_noted and not pending.offsets(self._root)
                if self._follows:  # A writer would start a lost one afresh, over the shelter's.
                    lost = set(_records_in(shelter)).difference(_records_in(self._vault))
                    link_all(shelter, self._vault, (n for n in lost if n.endswith(".jsonl")))

    def add(self, installed: set[str], planned: set[str]) -> None:
        """Link a commit's new content before the commit, since the journal is shared.

        The other paths that its plan names are replaced or removed later, and wait for `finish`.
        """
        self._touched.update(_content_among(planned - installed))
        if self._shelter and self._follows:
            is_in_step, self._is_in_step = self._is_in_step, False
            with suppress(OSError):  # `finish` tries again, and says so if it fails too.
                link_all(self._vault, self._shelter, _content_among(installed))
                self._is_in_step = is_in_step

    def follow_new_journal(self, state: State) -> None:
        """Take a journal that a pull or a redaction has swapped in, before its work is done.

        That work rewrites the manifest, and a shelter whose journal lacks the manifest's head
        would be taken for another project's if the store were lost just then.
        """
        with self._failing_softly():
            if not (shelter := self._shelter) or _shares_journal(shelter, self._root):
                return
            if self._may_follow(shelter) and self._shelter:  # Else it has been set aside.
                self._mirror(shelter, state, thorough=True)
                self._follows = True

    def finish(self, state: State, *, thorough: bool) -> None:
        """Call once the work is done. With `thorough`, nothing is taken to be in step."""
        with self._failing_softly():
            if self._shelter and not self._follows and not self._may_follow(self._shelter):
                return
            if self._is_first and not self._shelter and left_behind(self._root):
                self._store.warn(
                    f"this is a new store. An earlier one in {self._root} is still sheltered: "
                    "to get it back, move this folder away and run `ralph-cas repair -C PATH`"
                )
            shelter = self._shelter or self._make()
            if shelter is None:
                return
            identity.ensure_mark(self._root)
            _register(shelter, self._root)
            if self._mirror(shelter, state, thorough=thorough or not self._is_in_step):
                self._note(self._sign(shelter))
            else:
                self._note(b"")
                self._store.warn("the vault has lost content; `ralph-cas repair` brings it back")
            from .protected import expire_daily

            expire_daily(self._root)

    def _mirror(self, shelter: str, state: State, *, thorough: bool) -> bool:
        """Bring the shelter in line. False if it keeps needed content that the vault has lost."""
        content = sorted(self._touched)
        spared: list[str] = []
        if thorough:
            content = sorted(filter(is_content, {*names_in(self._vault), *names_in(shelter)}))
            spared = only_sheltered(shelter, self._root, state)
        gone = link_all(self._vault, shelter, content, thorough=thorough)
        link_all(self._vault, shelter, _records_in(self._vault), thorough=thorough)
        emptied: set[str] = set()
        for name in {*gone, *([_SPARE] if thorough else [])}.difference(spared):
            with suppress(FileNotFoundError):
                disk.remove(path := f"{shelter}/{name}")
                emptied.add(os.path.dirname(path))
        if thorough:  # A killed writer may have removed a file or written the record, unsynced.
            emptied.update([os.path.dirname(shelter)], (each for each, _, _ in os.walk(shelter)))
        disk.sync_many(sorted(filter(os.path.isdir, emptied)))
        return not spared

    def _may_follow(self, shelter: str) -> bool:
        """The shelter's journal is another file. It is given up only if nothing is lost by that."""
        head, _ = valid_prefix(files.read_bytes(f"{shelter}/{JOURNAL}") or b"")
        # Anywhere in the text: a join names the heads of the history that it replaced.
        if head.encode() in (files.read_bytes(f"{self._vault}/{JOURNAL}") or b""):
            return True
        if is_ahead(shelter, self._root):
            return False
        aside = f"{_place_of(shelter)}/{identity.new_id()}"
        identity.register(aside, self._root)
        disk.rename(shelter, f"{aside}/vault")
        self._shelter = None
        self._store.warn(
            f"the shelter had history that this store lacks; it stays for 30 days in {aside}/vault"
        )
        return True

    def _make(self) -> str | None:
        """A new shelter, in the first place to which the vault's files can be linked."""
        mark = identity.find(self._root)
        if mark is None or os.fsdecode(mark.path) != self._root:
            mark = identity.ensure_mark(self._root)
        device = os.stat(self._vault).st_dev
        for place in places(self._root):
            is_inside = place.startswith(self._root + "/")
            if is_inside and mark.copy_of and os.path.isdir(copied := f"{place}/{mark.copy_of}"):
                disk.remove_tree(copied)  # It came with .git, and no purge here would reach it.
            if is_inside and not place.startswith(f"{self._root}/.git/"):
                continue
            if identity.device_of(place) == device and self._can_link_to(place):
                for old in places(self._root):  # What a move from another file system left.
                    if os.path.isdir(stale := f"{old}/{mark.id}/vault") and disk.is_ours(old):
                        disk.remove_tree(stale)
                identity.register(f"{place}/{mark.id}", self._root)
                disk.make_private(shelter := f"{place}/{mark.id}/vault")
                return shelter
        return None

    def _can_link_to(self, place: str) -> bool:
        """Only trying tells: two mounts of one file system cannot share a link either."""
        try:
            disk.make_private(place)
            disk.link(self._store.layout.lock, probe := f"{place}/{identity.new_id()}.tmp")
        except OSError as error:
            if error.errno in (*disk.NO_LINK, *identity.CLOSED):
                return False
            raise
        disk.remove(probe)
        return True

    def _sign(self, shelter: str) -> bytes:
        """This changes with every commit, and when the shelter moves."""
        status = os.stat(f"{self._vault}/{JOURNAL}")
        return os.fsencode(f"{shelter} {status.st_ino} {status.st_size} {status.st_mtime_ns}")

    def _note(self, sign: bytes) -> None:
        """Remember for which state of the journal the shelter is whole, or with b"" for none."""
        if cache.load(self._root, _IN_STEP, bytes) != sign:
            cache.save(self._root, _IN_STEP, sign)

    @contextmanager
    def _failing_softly(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note(b"")
            self._store.warn(f"the shelter lags until the next write: {error.strerror or error}")


def drop(folder: str) -> None:
    """Remove a copy's folder. Its record goes last, so what a crash leaves is still listed."""
    for name in sorted(os.listdir(folder), key=lambda name: name == RECORD):
        disk.remove_tree(f"{folder}/{name}")
    disk.remove_folder(folder)


def _register(shelter: str, root: str) -> None:
    """The data folder lists the project too, wherever its shelter is."""
    folder = os.path.dirname(shelter)
    identity.register(folder, root)
    if (projects := home.projects_folder()) and projects != _place_of(shelter):
        with suppress(OSError):
            identity.register(f"{projects}/{os.path.basename(folder)}", root)


def _place_of(shelter: str) -> str:
    return os.path.dirname(os.path.dirname(shelter))


def _shares_journal(shelter: str, root: str) -> bool:
    return _is_same(*(files.status_of(f"{top}/{JOURNAL}") for top in (shelter, Layout(root).vault)))


def _is_same(one: os.stat_result | None, other: os.stat_result | None) -> bool:
    return one is not None and other is not None and os.path.samestat(one, other)
