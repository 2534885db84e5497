"""Finding content in the vault, reading it and checking it. None of this needs the lock."""

import os
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain

from msgspec import Struct

from ...encoding.blocks import Undecodable
from ...encoding.entry import Chain, Entry, find_chain, proven, read_chain
from ...model.errors import CasError, Damaged, NotFound
from ...model.modes import READERS, is_wider, narrowed
from ...model.names import is_digest
from ...model.refs import holders
from ...model.state import Slot, State
from .. import disk, files, local_facts
from ..files import Chunks, Tick
from ..handle import Progress
from ..layout import object_path
from ..survey import Seen, Survey
from ..workers import map_files
from .packs import EntryReader, Packs, Place, entry_at, is_whole

RAW, ENTRIES = "objects", "entries"
# A search for content and its bases takes a moment, and only a commit in that moment upsets it.
_SEARCHES = 4
# After this many looks for single files, listing their folders is quicker.
_LOOKS_BEFORE_LISTING = 1000
# What is known of a file takes about a kilobyte, so a check looks at this much content at a time.
_BATCH = 4096
# Past this many files, a second look hashes the small ones again, which costs less than the memory.
_REMEMBERED_FILES = 25_000
_SMALL_BYTES = 64 << 10


class Mismatch(Exception):
    """This copy is damaged, and another may serve."""


def checked(chunks: Chunks, digest: str, tick: Tick | None = None) -> Iterator[bytes | memoryview]:
    """Raises Mismatch in place of ending, so that no reader takes wrong bytes for whole."""
    try:
        for chunk in proven(chunks, digest):
            yield chunk
            if tick:
                tick(len(chunk))
    except Undecodable:
        raise Mismatch from None
    except OSError as error:
        if not files.is_damage(error):
            raise
        raise Mismatch from None


def no_good_copy(what: str) -> Damaged:
    return Damaged(f"no good copy of {what} is left; see `ralph-cas verify`")


class Examined(Struct):
    """What a check of the whole vault found."""

    files: dict[str, Seen] = {}  # Each file that was looked at, but for those of `plain` digests.
    unsound: set[str] = set()  # The digests that have no sound copy in the form that they need.
    damaged_packs: list[str] = []  # Those with a fault that costs no content that is needed.
    # The digests with a sound copy here, and with all their other homes linked to one sound file.
    plain: set[str] = set()


class Vault:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._layout = survey.layout
        self._top = survey.layout.relative(survey.layout.vault)
        self._raw_folder = f"{survey.layout.vault}/{RAW}"
        self._packs = Packs(survey)
        self._follows_writers = True  # Without the lock, a writer may repack at any time.
        self._looks = 0
        self._listings: dict[tuple[str, str], set[str] | None] = {}
        self._entry_at = entry_at

    @classmethod
    def of(cls, root: str) -> "Vault":
        return cls(Survey(root))

    # What is here

    def has(self, digest: str) -> bool:
        """Whether there is a copy, sound or not."""
        return self._file_of(digest) is not None

    def is_absent(self, digest: str) -> bool:
        """Whether this copy lacks the content on purpose: it is private, held back or thinned.

        That is no fault, and a file that never arrived is not taken for deleted. Content that is
        missing for any other reason is lost.
        """
        return digest in self._withheld and not self.has(digest)

    def unreadable(self, state: State, digest: str, what: str) -> CasError:
        """Why content could not be had, once the remotes have been tried too."""
        if not self.is_absent(digest):
            return no_good_copy(what)
        if self.is_thinned(state, digest):
            return NotFound(f"{what} was thinned to keep history small, and no remote has it")
        return NotFound(f"{what} was never sent to this copy; it stays where it was recorded")

    def is_thinned(self, state: State, digest: str) -> bool:
        blob = state.objects.get(digest)
        return blob is not None and blob.thinned and self.is_absent(digest)

    def absent(self) -> set[str]:
        return set(filter(self.is_absent, self._withheld))

    @cached_property
    def _withheld(self) -> set[str]:
        return local_facts.load(self.survey.root).withheld

    def is_empty(self) -> bool:
        return not self.folders()

    def digests(self, prefix: str = "") -> Iterator[str]:
        """Those of the content that is here, whether or not the journal names it."""
        found = {*self._loose(RAW, prefix), *self._loose(ENTRIES, prefix), *self._packs.table()}
        return (digest for digest in sorted(found) if digest.startswith(prefix))

    def name_of(self, digest: str, *, raw: bool = False) -> str:
        """What a finding calls the stored copy. `raw` says that it is a slot's content."""
        return self._path(RAW, digest) if raw else self._file_of(digest) or self._top

    def size_of(self, digest: str) -> int | None:
        """The size of the content that is here, without reading it."""
        if status := self._raw_status(digest):
            return status.st_size
        return entry.header.size if (entry := self.entry_of(digest)) else None

    def bytes_on_disk(self, digest: str) -> int:
        statuses = (self.survey.status(self._path(form, digest)) for form in (RAW, ENTRIES))
        loose = sum(status.st_blocks * files.BLOCK_BYTES for status in statuses if status)
        packed = map(self._entry, self._packs.places(digest))
        return loose + sum(entry.header.stored_size for entry in packed if entry)

    def folders(self) -> list[str]:
        """Every folder that holds content."""
        tops = (f"{self._layout.vault}/{name}" for name in (RAW, ENTRIES, "packs"))
        return [folder for top in tops for folder, _, _ in os.walk(top)]

    # Reading

    def chunks(self, digest: str) -> Iterator[bytes | memoryview]:
        """The stored bytes, which the caller checks, or knows to be sound."""
        links = self._open_chain(digest)
        found = links[digest]
        yield from read_chain(links) if isinstance(found, Entry) else found

    def sound_chunks(self, digest: str) -> Chunks | None:
        return self.chunks(digest) if self.is_sound(digest) else None

    def entry_of(self, digest: str) -> Entry | None:
        """Encoded content as it is stored, for a remote. None if it is raw or is not here."""
        with suppress(Undecodable):
            found = self._find(digest)
            return found if isinstance(found, Entry) else None
        return None

    def copies(
        self, state: State, digest: str, *, object_first: bool = False
    ) -> Iterator[Callable[[], Chunks]]:
        """A way to read each local copy, unchecked.

        The vault's comes first, as nothing writes to it meanwhile. A slot's object is more likely
        to be in memory, which matters more to a reader that can start again.
        """
        if object_first:
            yield from self._readable([object_path(digest)])
        if self.has(digest):
            yield partial(self.chunks, digest)
        yield from self._readable(_other_homes(state, digest))

    def object_of(self, digest: str) -> Seen | None:
        """What is at the name of the object with this content."""
        may_have = self._may_have(self._layout.objects, digest)
        return self.survey.look(object_path(digest)) if may_have else None

    def plain_file(self, digest: str, size: int) -> str | None:
        """A file that holds just these bytes, for a page to link to, if there is one."""
        for path in (self._path(RAW, digest), object_path(digest)):
            status, location = self.survey.status(path), self._layout.path(path)
            if status and status.st_size == size and os.access(location, os.R_OK):
                return location
        return None

    # Checking

    def is_sound(self, digest: str) -> bool:
        if seen := self._raw_seen(digest):
            return seen.digest == digest
        if (key := self._check_key(digest)) is None:
            return False
        if key not in self.survey.decoded and self._decodes(digest):
            self.survey.decoded.add(key)
        return key in self.survey.decoded

    def check_ahead(self, held: Iterable[tuple[str, str]]) -> None:
        """Hash each digest's raw copy together with a path that should hold it, on all cores."""
        pairs = ((self._path(RAW, digest), path) for digest, path in held)
        self.survey.look_at_all(chain.from_iterable(pairs))

    def has_good_copy(self, state: State, digest: str) -> bool:
        """Whether any local file has the bytes, or cannot be read and so may have them."""
        found = map(self.survey.look, _other_homes(state, digest))
        is_found = self.is_sound(digest) or any(seen and seen.digest == digest for seen in found)
        return is_found or bool(self.survey.unreadable)

    def examine(
        self,
        state: State,
        homes: dict[str, list[str]],
        shared: Container[str],
        *,
        quick: bool = False,
        progress: Progress | None = None,
    ) -> Examined:
        """Check each digest's copy here. A raw one is read with its other `homes`, to be faster.

        The homes of `shared` digests are not all one slot's. A `quick` check goes by sizes, and
        reads no content.
        """
        # If a writer does get in the way, `verify` looks again with the lock held.
        self._follows_writers, self._entry_at = False, EntryReader().at
        blobs, result = state.objects, Examined()
        loose = {d for d in self._loose(RAW) if d in homes and not blobs[d].slot}
        encoded = [d for d in homes if not (blobs[d].slot or d in loose)]
        found, unsound = result.files, result.unsound

        def is_raw(digest: str) -> bool:
            return bool(blobs[digest].slot) or digest in loose

        def files_of(digest: str) -> list[str]:
            return [self._path(RAW, digest), *homes[digest]] if is_raw(digest) else homes[digest]

        for batch, part in _batches(state, [d for d in homes if is_raw(d) or homes[d]], progress):
            paths = {digest: files_of(digest) for digest in batch}
            seen = self.survey.look_at_all(chain(*paths.values()), part, read=not quick)
            for digest in filter(is_raw, batch):
                copies = [*map(seen.get, paths[digest])]
                size = blobs[digest].size if quick else None
                if not (copies[0] and copies[0].holds(digest, size)):
                    unsound.add(digest)
                elif (
                    blobs[digest].slot and digest not in shared and _is_plain(copies, digest, size)
                ):
                    result.plain.add(digest)
                    self._let_go([*map(seen.pop, paths[digest])])
            found |= seen
        for batch, part in _batches(state, encoded, progress):
            if quick:
                unsound.update(d for d in batch if self.size_of(d) != blobs[d].size)
            else:
                unsound |= self._undecodable({d: blobs[d].size for d in batch}, part)
        unpacked = (digest for digest in encoded if not self._packs.places(digest))
        holding = {*self._packs.all(), *filter(None, map(self._file_of, unpacked))}
        found |= self.survey.look_at_all(holding, read=False)
        closed = self.survey.unreadable
        if any(path.startswith(self._packs.folder) for path in closed):
            unsound.difference_update(encoded)  # They may well be in the pack that is closed.
        unsound -= {d for d in unsound if self.name_of(d, raw=is_raw(d)) in closed}
        blamed = {self._file_of(digest) for digest in unsound}
        packs = [path for path in self._packs.all() if path not in blamed]
        if None in blamed:  # What is missing was most likely in a pack that has lost its index.
            packs = [path for path in packs if not self._packs.all()[path].index_damaged]
        result.damaged_packs = [path for path in packs if self._is_faulty(path, homes, quick)]
        return result

    def _let_go(self, copies: list[Seen]) -> None:
        known = self.survey.digests
        if len(known) > _REMEMBERED_FILES and copies[0].status.st_size < _SMALL_BYTES:
            for seen in copies:
                known.pop(files.fingerprint(seen.status), None)

    # Permissions

    def readers(self, digest: str) -> int:
        """The mode for another copy, which allows for the folders around the original file."""
        status = self.survey.status(path) if (path := self._file_of(digest)) else None
        return 0o400 | (status.st_mode & READERS if status else 0)

    def narrow(self, digest: str, limit: int) -> list[str]:
        """Close each copy to those whom `limit` keeps out. Returns the files to be synced."""
        changed = []
        loose = (self._path(form, digest) for form in (RAW, ENTRIES))
        for path in (*loose, *(place.path for place in self._packs.places(digest))):
            status = self.survey.status(path)
            if status and files.is_file(status) and is_wider(status.st_mode, limit):
                disk.set_mode(location := self._layout.path(path), narrowed(status.st_mode, limit))
                changed.append(location)
        return changed

    def _path(self, form: str, digest: str) -> str:
        return f"{self._top}/{form}/{digest[:2]}/{digest[2:]}"

    def _raw_status(self, digest: str) -> os.stat_result | None:
        may_have = self._may_have(self._raw_folder, digest)
        return self.survey.status(self._path(RAW, digest)) if may_have else None

    def _raw_seen(self, digest: str) -> Seen | None:
        may_have = self._may_have(self._raw_folder, digest)
        return self.survey.look(self._path(RAW, digest)) if may_have else None

    def _may_have(self, folder: str, digest: str) -> bool:
        """False if a listing shows that there is no such file. It holds while no one writes."""
        if self._follows_writers or self._looks < _LOOKS_BEFORE_LISTING:
            self._looks += 1
            return True
        if (key := (folder, digest[:2])) not in self._listings:
            try:
                self._listings[key] = set(os.listdir(f"{folder}/{digest[:2]}"))
            except FileNotFoundError:
                self._listings[key] = set()
            except OSError:
                self._listings[key] = None  # A look at the file itself will say what is wrong.
        return (names := self._listings[key]) is None or digest[2:] in names

    def _loose(self, form: str, prefix: str = "") -> Iterator[str]:
        top = f"{self._layout.vault}/{form}"
        for folder, _, names in os.walk(f"{top}/{prefix[:2]}" if prefix[1:] else top):
            yield from filter(is_digest, (folder[-2:] + name for name in names))

    def _places(self, digest: str) -> list[Place]:
        """Every entry of a digest. There are several only after a crash or a repair."""
        places = self._packs.places(digest)
        if places:
            return places
        may_have = self._may_have(f"{self._layout.vault}/{ENTRIES}", digest)
        if may_have and self.survey.status(path := self._path(ENTRIES, digest)):
            return [Place(path, 0)]
        return self._packs.places(digest) if self._follows_writers and self._packs.refresh() else []

    def _file_of(self, digest: str) -> str | None:
        if not self._raw_status(digest):
            if places := self._places(digest):
                return places[0].path
            # A writer may just have put a raw file in the place of the entry.
            if not (self._follows_writers and self._raw_status(digest)):
                return None
        return self._path(RAW, digest)

    def _entry(self, place: Place) -> Entry | None:
        try:
            return self._entry_at(self._layout.path(place.path), place.offset)
        except Undecodable:
            return None
        except OSError as error:
            self.survey.note_failure(place.path, error)
            return None

    def _find(self, digest: str) -> Entry | Iterable[bytes]:
        """The raw bytes or the entry. A raw file comes first, as it depends on nothing."""
        if files.is_file(self._raw_status(digest)):
            return files.file_pieces(self._layout.path(self._path(RAW, digest)))
        places = self._places(digest)
        entries = [e for e in map(self._entry, places) if e and e.header.digest == digest]
        if entries[1:]:
            entries.sort(key=lambda entry: (not self._is_usable(entry), entry.header.depth))
        if entries:
            return entries[0]
        if places and self._packs.refresh():
            return self._find(digest)
        raise Undecodable(f"the vault has no sound entry of {digest}")

    def _open_chain(self, digest: str) -> Chain:
        """The content and its bases, all open, so that no writer can disturb the read.

        A purge may take a base away between two steps of the search. By then it has stored
        what was built on that base afresh, so a new search finds that.
        """
        for _ in range(_SEARCHES - 1 if self._follows_writers else 0):
            with suppress(Undecodable, FileNotFoundError):
                return find_chain(digest, self._open)
            self._packs.refresh()
        return find_chain(digest, self._open)

    def _open(self, digest: str) -> Entry | Iterable[bytes]:
        if isinstance(found := self._find(digest), Entry):
            return found
        pieces = iter(found)
        return chain([next(pieces, b"")], pieces)  # The first read opens the file.

    def _is_usable(self, entry: Entry) -> bool:
        return is_whole(entry) and (entry.header.base is None or self.has(entry.header.base))

    def _decodes(self, digest: str, tick: Tick | None = None) -> bool:
        try:
            links = self._open_chain(digest)
            if isinstance(entry := links[digest], Entry):
                entry.check()  # A changed byte need not change the content, and is still damage.
                for chunk in read_chain(links):
                    if tick:
                        tick(len(chunk))
            else:
                deque(checked(entry, digest), maxlen=0)
        except (Undecodable, Mismatch):
            return False
        except OSError as error:
            self.survey.note_failure(self.name_of(digest), error)
            return False
        return True

    def _check_key(self, digest: str) -> object | None:
        """Equal for as long as the file with the entry is unchanged, so that it is decoded once."""
        if not (places := self._places(digest)):
            return None
        path, offset = places[0]
        is_listed_pack = offset and not self._follows_writers
        status = self._packs.status(path) if is_listed_pack else self.survey.status(path)
        return (digest, files.fingerprint(status)) if status else None

    def _undecodable(self, sizes: dict[str, int], progress: Progress | None) -> set[str]:
        self._packs.table()  # Before the workers start, so that each does not build its own.
        keys = {digest: self._check_key(digest) for digest in sizes}
        jobs = [(d, sizes[d]) for d, key in keys.items() if key and key not in self.survey.decoded]
        for (digest, _), is_sound in zip(
            jobs, map_files(self._decodes, jobs, progress), strict=True
        ):
            # A worker cannot note why it failed, so a failure is tried again here.
            if is_sound or self._decodes(digest):
                self.survey.decoded.add(keys[digest])
        return {digest for digest, key in keys.items() if key not in self.survey.decoded}

    def _is_faulty(self, path: str, needed: dict[str, list[str]], quick: bool) -> bool:
        """Whether a pack has a damaged index, or damage outside the entries that were decoded."""
        pack = self._packs.all()[path]
        if pack.index_damaged or quick:
            return pack.index_damaged
        members = list(self._packs.members(path))
        spare = (
            self._entry(place)
            for digest, place in members
            if digest not in needed or self._packs.places(digest)[1:] or self._raw_status(digest)
        )
        last = self._entry(members[-1][1]) if members else None
        end = members[-1][1].offset + last.header.stored_size if last else 0
        ends_there = end == self._packs.status(path).st_size
        return not (ends_there and all(entry and is_whole(entry) for entry in spare))

    def _readable(self, paths: Iterable[str]) -> Iterator[Callable[[], Chunks]]:
        for path in paths:
            location = self._layout.path(path)
            if files.is_file(self.survey.status(path)) and os.access(location, os.R_OK):
                yield partial(files.file_chunks, location)


def _batches(
    state: State, digests: list[str], progress: Progress | None
) -> Iterator[tuple[list[str], Progress | None]]:
    """Each comes with a way to report its own progress as a part of the whole."""
    if not (progress and digests[_BATCH:]):
        yield from ((digests[at : at + _BATCH], progress) for at in range(0, len(digests), _BATCH))
        return
    whole, before = sum(state.objects[digest].size for digest in digests), 0

    def report(done: int, total: int) -> None:
        progress(before + own * done // (total or 1), whole)

    for batch, _ in _batches(state, digests, None):
        own = sum(state.objects[digest].size for digest in batch)
        yield batch, report
        before += own


def _is_plain(copies: list[Seen | None], digest: str, size: int | None) -> bool:
    """Whether all but the vault's copy, which is the first, are names of one other sound file."""
    sound = (seen.status for seen in copies if seen and seen.holds(digest, size))
    inodes = [(status.st_dev, status.st_ino) for status in sound]
    return len(inodes) == len(copies) and len(set(inodes[1:])) == 1 and inodes[0] != inodes[1]


def _other_homes(state: State, digest: str) -> Iterator[str]:
    """The files outside the vault that should hold these bytes, from the project's root."""
    yield object_path(digest)
    for series, take in holders(state, digest):
        if path := series.file_of(take) if isinstance(series, Slot) else series.name:
            yield path
