"""The vault: the one module that knows how a digest's bytes are stored.

Callers get streams of content, and ask for copies of it. They never see where it lies.
"""

import itertools
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from blake3 import blake3

from ..model.errors import Damaged
from ..model.modes import READERS, is_wider, narrowed
from ..model.names import is_digest
from ..model.refs import holders
from ..model.state import Slot, State
from . import disk, files
from .files import Changing, Chunks, Tick
from .handle import Progress
from .layout import object_path
from .plan import Action, Plan, Step
from .staging import Staged, Staging
from .survey import Seen, Survey


class Mismatch(Exception):
    """This copy is damaged, and another may serve."""


def checked(chunks: Chunks, digest: str, tick: Tick | None = None) -> Iterator[bytes | memoryview]:
    """Raises Mismatch in place of ending, so that no reader takes wrong bytes for whole."""
    hasher = blake3()
    try:
        for chunk in chunks:
            hasher.update(chunk)
            yield chunk
            if tick:
                tick(len(chunk))
    except OSError as error:
        if not files.is_damage(error):
            raise
    if hasher.hexdigest() != digest:
        raise Mismatch


def other_homes(state: State, digest: str) -> Iterator[str]:
    """The files outside the vault that should hold these bytes, from the project's root."""
    yield object_path(digest)
    for series, take in holders(state, digest):
        if path := series.file_of(take) if isinstance(series, Slot) else series.name:
            yield path


class Vault:
    """Reads the vault, and needs no lock."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._layout = survey.layout
        self._folder = survey.layout.relative(f"{survey.layout.vault}/objects")

    @classmethod
    def of(cls, root: str) -> "Vault":
        return cls(Survey(root))

    def name_of(self, digest: str) -> str:
        """What a finding calls the stored copy."""
        return f"{self._folder}/{digest[:2]}/{digest[2:]}"

    def is_empty(self) -> bool:
        return not os.path.isdir(self._layout.path(self._folder))

    def has(self, digest: str) -> bool:
        """Whether there is a copy, sound or not."""
        return self.survey.status(self.name_of(digest)) is not None

    def is_sound(self, digest: str) -> bool:
        seen = self.survey.look(self.name_of(digest))
        return seen is not None and seen.digest == digest

    def digests(self, prefix: str = "") -> Iterator[str]:
        """Those of the content that is here, whether or not the journal names it."""
        top = self._layout.path(self._folder)
        for folder, _, names in os.walk(f"{top}/{prefix[:2]}" if prefix[1:] else top):
            found = (os.path.basename(folder) + name for name in names)
            yield from (each for each in found if each.startswith(prefix) and is_digest(each))

    def chunks(self, digest: str) -> Iterator[bytes | memoryview]:
        """The stored bytes, which the caller checks, or knows to be sound."""
        return files.file_chunks(self._layout.path(self.name_of(digest)))

    def sound_chunks(self, digest: str) -> Chunks | None:
        return self.chunks(digest) if self.is_sound(digest) else None

    def copies(
        self, state: State, digest: str, *, object_first: bool = False
    ) -> Iterator[Callable[[], Chunks]]:
        """A way to read each local copy, unchecked.

        The vault's comes first, as nothing writes to it meanwhile. A slot's object is more likely
        to be in memory, which matters more to a reader that can start again.
        """
        first = [object_path(digest)] * object_first + [self.name_of(digest)]
        for path in itertools.chain(first, other_homes(state, digest)):
            location = self._layout.path(path)
            if files.is_file(self.survey.status(path)) and os.access(location, os.R_OK):
                yield partial(files.file_chunks, location)

    def has_good_copy(self, state: State, digest: str) -> bool:
        """Whether any local file has the bytes, or cannot be read and so may have them."""
        found = map(self.survey.look, other_homes(state, digest))
        is_found = self.is_sound(digest) or any(seen and seen.digest == digest for seen in found)
        return is_found or bool(self.survey.unreadable)

    def plain_file(self, digest: str, size: int) -> str | None:
        """A file that holds just these bytes, for a page to link to, if there is one."""
        for path in (self.name_of(digest), object_path(digest)):
            status, location = self.survey.status(path), self._layout.path(path)
            if status and status.st_size == size and os.access(location, os.R_OK):
                return location
        return None

    def readers(self, digest: str) -> int:
        """The mode for another copy, which allows for the folders around the original file."""
        status = self.survey.status(self.name_of(digest))
        return 0o400 | (status.st_mode & READERS if status else 0)

    def narrow(self, digest: str, limit: int) -> list[str]:
        """Close the copy to those whom `limit` keeps out. Returns the files to be synced."""
        status = self.survey.status(path := self.name_of(digest))
        if not (status and files.is_file(status) and is_wider(status.st_mode, limit)):
            return []
        disk.set_mode(location := self._layout.path(path), narrowed(status.st_mode, limit))
        return [location]

    def examine(
        self,
        homes: Mapping[str, list[str]],
        sizes: Mapping[str, int] | None = None,
        progress: Progress | None = None,
    ) -> tuple[dict[str, Seen], set[str]]:
        """Read each digest's copy here, together with its other homes, which is faster.

        Returns the files that were found, and the digests with no sound copy here. Given `sizes`,
        only those are checked, and no content is read.
        """
        paths = (path for d, others in homes.items() for path in (self.name_of(d), *others))
        found = self.survey.look_at_all(paths, progress, read=sizes is None)
        unsound = set()
        for digest in homes:
            seen = found.get(path := self.name_of(digest))
            is_sound = seen is not None and seen.holds(digest, sizes[digest] if sizes else None)
            if not is_sound and path not in self.survey.unreadable:
                unsound.add(digest)
        return found, unsound

    def size_of(self, digest: str) -> int | None:
        """The size of the content that is here, without reading it."""
        status = self.survey.status(self.name_of(digest))
        return status.st_size if status else None

    def bytes_on_disk(self, digest: str) -> int:
        status = self.survey.status(self.name_of(digest))
        return status.st_blocks * files.BLOCK_BYTES if status else 0

    def folders(self) -> list[str]:
        """Every folder that holds content, for syncing what a killed writer left."""
        top = self._layout.path(self._folder)
        return [top, *(f"{top}/{name}" for name in os.listdir(top))] if os.path.isdir(top) else []


class Deposit(Vault):
    """The vault as one transaction will leave it. Its changes are steps of the plan."""

    def __init__(self, survey: Survey, staging: Staging, plan: Plan) -> None:
        super().__init__(survey)
        self._staging = staging
        self._plan = plan
        self._added: dict[str, Staged] = {}
        self._sound: set[str] = set()

    def is_sound(self, digest: str) -> bool:
        if digest not in self._sound and (digest in self._added or super().is_sound(digest)):
            self._sound.add(digest)
        return digest in self._sound

    def chunks(self, digest: str) -> Iterator[bytes | memoryview]:
        staged = self._added.get(digest)
        is_waiting = staged and os.path.exists(staged.copies[0])
        return (
            files.file_chunks(staged.copies[0]) if staged and is_waiting else super().chunks(digest)
        )

    def in_the_way(self, digest: str) -> Seen | None:
        """A damaged copy. It may be somebody's only copy of an edit, so it is rescued first."""
        return self.survey.look(self.name_of(digest))

    def add(self, staged: Staged, held: Seen | None = None) -> None:
        """Plan for the first of the staged copies to become the vault's.

        It replaces a damaged copy at once, or only after the commit if that is given as `held`.
        """
        source = staged.copies[0]
        self._added[staged.digest] = staged
        self._plan.unsynced.append(source)
        step = Step(self.name_of(staged.digest), source, held.status if held else None, True)
        self._plan.store_copy(step, Action("store", step.target, staged.digest))

    def erase(self, held: Seen) -> None:
        """Plan the removal of a copy that `in_the_way` found."""
        self._plan.name(Step(held.path, None, held.status), Action("erase", held.path, held.digest))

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

    def rely_on(self, digest: str) -> None:
        """Sync the name of a copy that is here already, as a killed writer may not have."""
        self._plan.sync_folder_of(self.name_of(digest))

    def note_installed(self) -> None:
        """Spare a later transaction from hashing the copies that this one has installed."""
        for digest in self._added:
            if status := self.survey.status(self.name_of(digest)):
                self.survey.digests[files.fingerprint(status)] = digest

    def forget_staged(self) -> None:
        """Call once the plan is ready, which uses up the staged copies that it was given."""
        for digest in self._added:
            self.survey.staged.pop(digest, None)


def no_good_copy(what: str) -> Damaged:
    return Damaged(f"no good copy of {what} is left; see `ralph-cas verify`")
