"""Changing the vault: adding content, mending it, and erasing it without a trace.

Files in the vault never change. A pack that must lose an entry is written again without it, and
the old one is removed only after the commit, once its replacement is durable.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from blake3 import blake3

from ...encoding.bases import depth_limit
from ...encoding.blocks import Undecodable
from ...encoding.entry import Entry, find_chain
from ...encoding.pack import build_pack
from ...encoding.streams import Read
from ...model.errors import Failed
from ...model.records import Event, FileChanged, Repaired, Rescued, Sealed
from ...model.state import State
from .. import disk, files, forks, local_facts
from ..files import Changing
from ..plan import Action, Placing, Plan
from ..staging import Staged, Staging
from ..survey import Seen, Survey
from .costs import orphans
from .packs import PACK_BYTES, PACKED_BELOW_BYTES, SUFFIX, EntryReader, Place, entry_at, is_whole
from .reading import ENTRIES, RAW, Vault

if TYPE_CHECKING:
    from .compacting import Compactor

# Each commit makes a pack. This many of about one size are merged, so that packs stay few.
_MERGED_AT_ONCE = 8
# Packing fewer entries than this does not pay for a fork.
_SMALLEST_SHARE = 1024


class StagedVault(Vault):
    """The vault together with the content that a writer has staged for it."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self._added: dict[str, Staged] = {}

    def find(self, digest: str) -> Entry | Iterable[bytes]:
        return self._find(digest)

    def raw_reader(self, digest: str) -> tuple[Read, int] | None:
        """A way to read at any offset, and the size, if the content is raw."""
        if staged := self._staged(digest):
            is_raw = staged.offset is None
            return (partial(files.read_at, staged.copies[0]), staged.size) if is_raw else None
        status, location = self._raw_status(digest), self._layout.path(self._path(RAW, digest))
        return (partial(files.read_at, location), status.st_size) if status else None

    def compactor(self, staging: Staging, state: State) -> "Compactor":
        from .compacting import Compactor

        return Compactor(self, staging, state)

    def _staged(self, digest: str) -> Staged | None:
        offered = self.survey.staged.get(digest)
        return self._added.get(digest) or (None if not offered or self.has(digest) else offered)

    def _find(self, digest: str) -> Entry | Iterable[bytes]:
        if (staged := self._staged(digest)) is None:
            return super()._find(digest)
        if staged.offset is None:
            return files.file_pieces(staged.copies[0])
        return entry_at(staged.copies[0], staged.offset)


class Deposit(StagedVault):
    """The vault as one transaction will leave it. `close` turns its changes into steps."""

    def __init__(self, survey: Survey, staging: Staging, plan: Plan) -> None:
        super().__init__(survey)
        self._follows_writers = False
        self._staging = staging
        self._plan = plan
        self._sound: set[str] = set()
        self._damaged_raw: dict[str, Seen] = {}
        self._erased: set[str] = set()
        self._thinned: set[str] = set()
        self._wanted_raw: set[str] = set()
        self._rewritten: set[str] = set()  # Packs.

    def is_sound(self, digest: str) -> bool:
        if digest not in self._sound and (
            digest in self.survey.rehearsed or super().is_sound(digest)
        ):
            self._sound.add(digest)
        return digest in self._sound

    def in_the_way(self, digest: str) -> Seen | None:
        """A raw copy. If it is damaged it may be somebody's only copy of an edit, to be rescued."""
        return self._raw_seen(digest)

    def add(self, staged: Staged, damaged: Seen | None = None) -> None:
        """Take staged content in. A `damaged` raw copy is replaced only after the commit."""
        self._added[staged.digest] = staged
        self._sound.add(staged.digest)
        if damaged:
            self._damaged_raw[staged.digest] = damaged

    def keep_raw(self, digest: str) -> None:
        """A slot's content must be a plain file, which `cp` can get back."""
        if digest not in self._added:
            self._wanted_raw.add(digest)

    def erase(self, digest: str) -> None:
        """Unless the state names it by the time of the commit."""
        self._erased.add(digest)

    def thin(self, digests: Iterable[str]) -> None:
        """Erase content that the state still names, and know it as absent from then on."""
        self._thinned.update(digests)

    def rewrite_pack(self, path: str) -> None:
        """Write a pack again with its sound entries and a sound index."""
        self._rewritten.add(path)
        self._plan.add(Action("rewrite", path))

    def copy_out(self, digest: str, mode: int) -> str:
        """A staged file with these bytes and this mode, for the plan to give a name."""
        if self._plan.is_rehearsal:
            return self._staging.new_path()
        path = self.survey.spares.pop((digest, mode), None)
        if path is None:
            staged = self._staging.copy_stream(self.chunks(digest), [mode])
            if staged.digest != digest:
                raise Changing(self.name_of(digest))
            if stat.S_IMODE(os.stat(path := staged.copies[0]).st_mode) != mode:
                disk.set_mode(path, mode)  # The umask took some of it.
        self._plan.unsynced.append(path)
        return path

    def reused_files(self) -> set[str]:
        """The files of the content that was found here already, and of what that is built on."""
        paths: set[str] = set()
        for digest in self._sound - self._added.keys():
            with suppress(Undecodable, FileNotFoundError):
                paths.update(filter(None, map(self._file_of, find_chain(digest, self.find))))
        return paths

    def rely_on(self, digest: str) -> None:
        """Sync the name of a copy that is here already, as a killed writer may not have."""
        if path := self._file_of(digest):
            self._plan.sync_folder_of(path)

    def close(self, state: State, events: list[Event], *, may_encode: bool) -> None:
        """Choose each new content's form, and plan the steps. Format 1 has only raw content."""
        # Content that has gone already counts, since a crash may have left deltas built on it.
        self._erased = {digest for digest in self._erased if digest not in state.objects}
        self._thinned -= self._added.keys()
        self._erased |= self._thinned
        unpacked = [d for d in self._wanted_raw if not self._raw_status(d)]
        unpacked = [digest for digest in unpacked if digest not in self.survey.rehearsed]
        raw = {*unpacked, *self._damaged_raw}
        raw.update(d for d in self._added if not may_encode or _is_a_slots(state, d))
        for digest in (*self._added, *unpacked):
            self._plan.add(Action("store", self.name_of(digest, raw=digest in raw), digest))
        for digest in filter(self.has, sorted(self._erased)):
            self._plan.add(Action("erase", self.name_of(digest), digest))
        if self._added and any(isinstance(event, Repaired) for event in events):
            # Content that was missing may have been in a pack that no longer says what it held.
            for path, pack in self._packs.all().items():
                if pack.index_damaged and path not in self._plan.targets:
                    self.rewrite_pack(path)
        if self._plan.is_rehearsal:
            self.survey.rehearsed.update(self._added, unpacked)
            return
        for digest in unpacked:
            self._added[digest] = self._decoded(digest, self.readers(digest))
        for digest in raw:
            if (staged := self._added[digest]).offset is not None:
                self._added[digest] = self._decoded(digest, staged.modes[0])
        if encoded := [digest for digest in self._added if digest not in raw]:
            self._encode(encoded, state, events)
        if self._erased:
            self._free_from_erased(state)
        self._plan_files()

    def note_installed(self, *, remember: bool = False) -> None:
        """Call once the plan has installed the content, which uses up the staged copies.

        With `remember`, the writer's next transaction need not check that content again.
        """
        self._listings.clear()
        for digest, staged in self._added.items():
            self.survey.staged.pop(digest, None)
            is_raw = staged.offset is None and digest not in self._damaged_raw
            if is_raw and remember and (status := self._raw_status(digest)):
                self.survey.digests[files.fingerprint(status)] = digest
        self._note_absences()
        added, self._added = self._added, {}
        self._packs.forget()
        self.survey.decoded.update(filter(None, map(self._check_key, added if remember else ())))

    def _note_absences(self) -> None:
        """Before any bytes go. Content that has come back counts as lost if it goes again."""
        if self._thinned or (self._added and not self._withheld.isdisjoint(self._added)):
            facts = local_facts.load(self.survey.root)
            self._withheld = facts.withheld = facts.withheld - self._added.keys() | self._thinned
            local_facts.save(self.survey.root, facts)

    def _decoded(self, digest: str, mode: int) -> Staged:
        return self._expecting(digest, self._staging.copy_stream(self.chunks(digest), [mode]))

    def _expecting(self, digest: str, staged: Staged) -> Staged:
        if staged.digest != digest:
            raise Changing(self.name_of(digest))
        return staged

    def _encoded(self, compactor: "Compactor", digest: str, base: str | None) -> Staged:
        staged = self._added.get(digest)
        size = staged.size if staged else self.size_of(digest) or 0
        mode = staged.modes[0] if staged else self.readers(digest)
        source = partial(self._pieces, digest)
        return self._expecting(digest, compactor.encode(source, size, mode, base))

    def _pieces(self, digest: str) -> Iterator[bytes]:
        return map(bytes, self.chunks(digest))

    def _encode(self, digests: list[str], state: State, events: list[Event]) -> None:
        """A snapshot has encoded its files already. This is for all other content."""
        compactor = self.compactor(self._staging, state)
        paths = dict(_paths_named(events))
        for digest in digests:
            staged = self._added[digest]
            if staged.offset is None:
                earlier = _earlier(compactor, state, paths.get(digest), staged)
                usable = (d for d in earlier if d != digest and d not in self._erased)
                base = compactor.base_among(usable, staged.size)
                read = partial(files.read_at, staged.copies[0])
                if compactor.is_worth_encoding(read, staged.size, base):
                    self._added[digest] = self._encoded(compactor, digest, base)
            elif (base := staged.base) and not (base in state.objects and self._holds(base)):
                # Its base was purged since, or was staged and has not been recorded.
                try:
                    self._added[digest] = self._encoded(compactor, digest, None)
                except Undecodable:
                    raise Changing(paths.get(digest, digest)) from None

    def _holds(self, digest: str) -> bool:
        return digest in self._added or self.has(digest)

    def _free_from_erased(self, state: State) -> None:
        """Encode afresh whatever is built on erased content, on the nearest base that stays.

        Neighbours that lose the same bases are built on each other. Otherwise each would have to
        carry all that the erased deltas did, and erasing could cost more disk than it frees.
        """
        compactor = self.compactor(self._staging, state)
        encoded = {*self._loose(ENTRIES), *self._packs.table()}
        headers = {d: entry.header for d in sorted(encoded) if (entry := self.entry_of(d))}
        bases = {digest: header.base for digest, header in headers.items()}
        for path, reason in self.survey.unreadable.items():
            if path.startswith((self._packs.folder, f"{self._top}/{ENTRIES}")):
                raise Failed(
                    f"{path} cannot be read ({reason}), and may hold versions that are built on "
                    "what is to be purged; run this as a user who can read it"
                )
        built_on = {base for digest, base in bases.items() if digest not in self._erased}
        # By the oldest erased base, those that were encoded afresh, each with its new depth.
        heirs: dict[str, list[tuple[str, int]]] = {}
        for digest in orphans(state, bases, self._erased):
            passed, base = [], bases[digest]
            while base and base in self._erased and base not in passed:
                passed.append(base)
                base = bases.get(base)
            base = None if base in self._erased else base
            depth = (headers[base].depth if base in headers else 0) + 1 if base else 0
            # What is built on this content has recorded its depth, which must stay an upper bound.
            header = headers[digest]
            deepest = max(header.depth, 0 if digest in built_on else depth_limit(header.size))
            for heir, heirs_depth in heirs.setdefault(passed[-1], []):
                if heirs_depth < deepest:
                    base, depth = heir, heirs_depth + 1
            with suppress(Undecodable):  # It is lost already, and verify says so.
                self._added[digest] = self._encoded(compactor, digest, base)
                heirs[passed[-1]].append((digest, depth))

    def _plan_files(self) -> None:
        small: dict[int, list[tuple[str, int]]] = {}  # By mode, where each new entry is staged.
        for digest, staged in self._added.items():
            source, damaged = staged.copies[0], self._damaged_raw.get(digest)
            if staged.offset is None:
                self._install(self._path(RAW, digest), source, damaged)
            elif staged.size >= PACKED_BELOW_BYTES:
                self._install(self._path(ENTRIES, digest), source)
            else:
                small.setdefault(staged.modes[0], []).append((source, staged.offset))
        superseded = self._erased | self._added.keys()
        for digest in superseded:
            new = self._added.get(digest)
            forms = (RAW, ENTRIES) if new is None else (ENTRIES,) if new.offset is None else ()
            for form in forms if new is None or new.size >= PACKED_BELOW_BYTES else ():
                self._remove(self._path(form, digest))
        for path in self._entries_with_traces(superseded):
            self._remove(path)
        old = self._rewritten | {p.path for d in superseded for p in self._packs.places(d)}
        old |= self._packs_with_traces()
        old |= self._packs_to_merge(small.keys(), old)
        for path in sorted(old & self._packs.all().keys()):
            kept = small.setdefault(self._packs.status(path).st_mode & 0o444, [])
            for digest, place in self._packs.members(path):
                if digest not in superseded and self._may_stay(digest, place):
                    kept.append((self._layout.path(path), place.offset))
        new_packs = {path for mode, places in small.items() for path in self._pack(places, mode)}
        for path in sorted(old - new_packs):
            self._remove(path)

    def _may_stay(self, digest: str, place: Place) -> bool:
        entry = self._entry(place)
        is_current = entry and entry.header.digest == digest
        return bool(
            entry and is_current and entry.header.base not in self._erased and is_whole(entry)
        )

    def _entries_with_traces(self, superseded: set[str]) -> Iterator[str]:
        """Those that are still built on erased content. They are lost, or have a raw copy."""
        for digest in set(self._loose(ENTRIES)) - superseded if self._erased else ():
            entry = self._entry(Place(path := self._path(ENTRIES, digest), 0))
            if entry and entry.header.base in self._erased:
                yield path

    def _packs_with_traces(self) -> set[str]:
        """Those with an entry that is built on erased content, or with no index to tell by."""
        packs = self._packs.all() if self._erased else {}
        entries = (
            (path, self._entry(place)) for path in packs for _, place in self._packs.members(path)
        )
        built_on = {path for path, entry in entries if entry and entry.header.base in self._erased}
        return built_on | {path for path, pack in packs.items() if pack.index_damaged}

    def _packs_to_merge(self, modes: Iterable[int], leaving: set[str]) -> set[str]:
        """Packs of about one size are merged, so each byte is written only a few times in all."""
        by_class: dict[tuple[int, int], list[str]] = {}
        for path in self._packs.all().keys() - leaving if modes else ():
            status = self._packs.status(path)
            if status.st_size < PACK_BYTES // _MERGED_AT_ONCE and status.st_mode & 0o444 in modes:
                size_class = (status.st_size >> 14).bit_length() // 3
                by_class.setdefault((status.st_mode & 0o444, size_class), []).append(path)
        full = (paths for paths in by_class.values() if len(paths) >= _MERGED_AT_ONCE - 1)
        return {path for paths in full for path in paths if self._is_intact(path)}

    def _is_intact(self, path: str) -> bool:
        """A damaged pack is left for `verify` to find, and `repair` to mend."""
        with suppress(Undecodable, OSError):
            pack = self._packs.all()[path]
            return not (pack.index_damaged or pack.damaged())
        return False

    def _pack(self, places: list[tuple[str, int]], mode: int) -> Iterator[str]:
        """Plan packs of these entries, and yield their paths."""
        for share in forks.map_shares(partial(self._staged_packs, mode), places, _SMALLEST_SHARE):
            for path, source in share.items():
                self._install(path, source)
                yield path

    def _staged_packs(self, mode: int, places: Sequence[tuple[str, int]]) -> dict[str, str]:
        """By its path in the vault, where each pack was written. Any worker may do this."""
        packs = {}
        entries: list[bytes] = []
        size, staged = 0, EntryReader()
        for number, (location, offset) in enumerate(places, 1):
            entries.append(b"".join(staged.at(location, offset).stored()))
            size += len(entries[-1])
            if size >= PACK_BYTES or number == len(places):
                data = b"".join(build_pack(entries))
                disk.write_new(source := self._staging.new_path(), [data], mode)
                path = f"{self._packs.folder}/{blake3(data).update(b'%o' % mode).hexdigest(16)}"
                packs[path + SUFFIX] = source
                entries, size = [], 0
        return packs

    def _install(self, path: str, source: str, damaged: Seen | None = None) -> None:
        self._plan.unsynced.append(source)
        self._plan.store_copy(Placing(path, source, damaged.status if damaged else None, True))

    def _remove(self, path: str) -> None:
        if status := self.survey.status(path):
            self._plan.name(Placing(path, None, status))


def _is_a_slots(state: State, digest: str) -> bool:
    blob = state.objects.get(digest)
    return blob is not None and blob.slot is not None


def _paths_named(events: list[Event]) -> Iterator[tuple[str, str]]:
    """Each digest that a commit records, with the path that had it."""
    for event in events:
        if isinstance(event, FileChanged):
            yield event.take.blake3, event.path
        elif isinstance(event, Rescued | Sealed):
            yield event.blake3, event.path


def _earlier(compactor: "Compactor", state: State, path: str | None, new: Staged) -> Iterator[str]:
    """What was at the same path before, newest first: a tracked file's states, or else rescues."""
    if path and path in state.files:
        yield from compactor.earlier_states(path, new.size)
    elif path and new.digest in state.rescued:
        rescues = (each for each in state.rescued.values() if each.path == path)
        yield from (each.blake3 for each in sorted(rescues, key=lambda r: r.time, reverse=True))
