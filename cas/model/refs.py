"""From what a user calls something to the version that is meant."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from .errors import NotFound, Rejected
from .names import folded, split_name
from .records import Version
from .regex import lazy_regex
from .renames import Renames
from .state import Series, Slot, State

_HASH_PREFIX = lazy_regex("[0-9a-fA-F]{6,64}")
_NUMBER = lazy_regex("[vV]?([0-9]{1,18})")


class Target(Struct, frozen=True):
    """Stored bytes, and the version that they are unless they were named by hash."""

    blake3: str
    series: Series | None = None
    take: Version | None = None
    exact: bool = True  # False where the reference named a slot or file but no version.

    @property
    def label(self) -> str:
        return label(self.series, self.take) if self.series and self.take else self.blake3


def label(series: Series, take: Version) -> str:
    return f"{series.name}@v{take.version}"


def resolve(state: State, ref: str, places: Sequence[str] = ()) -> Target:
    """What a reference means. `places` are other spellings of it, as paths from the root."""
    names_a_slot = ref in state.slots or ref.rpartition("@")[0] in state.slots
    for spelling in (ref,) if names_a_slot else (*places, ref):
        if target := (not names_a_slot and _of_tracked(state, spelling)) or _named(state, spelling):
            return target
        name, _, which = spelling.rpartition("@")
        if name and (target := _named(state, name)) and target.series:
            return pick(target.series, which)
    if slot := _by_last_part(state, ref):
        return Target(slot.current.blake3, slot, slot.current, exact=False)
    if slot := _by_last_part(state, ref.rpartition("@")[0]):
        return pick(slot, ref.rpartition("@")[2])
    if _HASH_PREFIX.fullmatch(ref) and (digest := _by_hash(state, ref.lower())):
        return Target(digest)
    renames = Renames(state)
    for old in (*places, ref, ref.rpartition("@")[0]):
        for new in {renames.name(old), renames.path(old)} - {old}:
            raise NotFound(f"{old} was renamed to {new}")
    raise NotFound(f"no slot, file or hash is called '{ref}'; `ralph-cas ls` lists them")


def pick(series: Series, which: str) -> Target:
    """A version by `vN`, `N`, tag or the start of its hash."""
    match = _NUMBER.fullmatch(which)
    tag = _stored_form(which, series.tags)
    take = series.find(int(match[1]) if match else series.tags.get(tag, 0))
    if take is None and _HASH_PREFIX.fullmatch(which):
        take = _with_hash(series, which.lower())
    if take is None:
        first, last = series.versions[0].version, series.versions[-1].version
        known = ", ".join([f"v{first}" if first == last else f"v{first} to v{last}", *series.tags])
        raise NotFound(f"{series.name} has no version '{which}'; it has {known}")
    return Target(take.blake3, series, take)


def as_version(state: State, target: Target) -> Target:
    """For a command that acts on a version: bytes that were named by hash become the version."""
    if target.series:
        return target
    held = {id(s): s for s, take in holders(state, target.blake3) if not take.purged}
    found = [pick(series, target.blake3) for series in held.values()]
    if len(found) > 1:
        labels = " or ".join(sorted(each.label for each in found)[:8])
        raise Rejected(f"{target.blake3[:12]} could be {labels}; give one of those")
    return found[0] if found else target


def _with_hash(series: Series, prefix: str) -> Version | None:
    """Of versions with equal bytes: the current one, else the last that is not the store's copy."""
    takes = [take for take in series.versions if take.blake3.startswith(prefix)]
    if len({take.blake3 for take in takes}) > 1:
        raise Rejected(f"several versions' hashes start with {prefix}; give more of it")

    def rank(take: Version) -> tuple[bool, bool, bool, int]:
        is_original = take.origin not in ("demoted", "restored")
        return not take.purged, take is series.current, is_original, take.version

    return max(takes, key=rank, default=None)


def slot_of_path(state: State, path: str) -> Slot | None:
    """The slot whose current or .vN names look like `path`."""
    stem, _, ext = split_name(path)
    name = state.slot_at.get(folded(stem + ext))
    # A slot with a dot in its name may have takes with no extension.
    return state.slots[name] if name and state.slots[name].stem in (stem, stem + ext) else None


def all_series(state: State) -> Iterator[Series]:
    yield from state.slots.values()
    yield from state.files.values()


def holders(state: State, digest: str) -> list[tuple[Series, Version]]:
    """Every version with these bytes, purged ones too."""
    return [(s, take) for s in all_series(state) for take in s.versions if take.blake3 == digest]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _stored_form(name: str, known: Iterable[str]) -> str:
    """The known name that was meant. A keyboard and a file system may spell é differently."""
    if name.isascii():
        return name
    alike = [each for each in known if _composed(each) == _composed(name)]
    return alike[0] if alike and name not in alike else name


def _all_names(state: State) -> Iterator[str]:
    yield from state.files
    for name, slot in state.slots.items():
        yield from (name, slot.path, *(take.file for take in slot.versions if take.file))


def _of_tracked(state: State, ref: str) -> Target | None:
    """A tracked file that is there, or a version of one that may be deleted.

    These come before a slot at the same path, which has a name of its own to be called by.
    """
    if file := state.files.get(_stored_form(ref, state.files)):
        take = file.current
        return None if file.deleted else Target(take.blake3, file, take, exact=False)
    path, _, which = ref.rpartition("@")
    if (file := state.files.get(_stored_form(path, state.files))) and not _named(state, ref):
        try:
            return pick(file, which)
        except NotFound:
            if not file.deleted:
                raise
    return None


def _named(state: State, name: str) -> Target | None:
    name = _stored_form(name, _all_names(state))
    series: Series | None = state.slots.get(name)
    if series is None and (slot := slot_of_path(state, name)):
        if name == slot.path:
            series = slot
        elif take := next((take for take in reversed(slot.versions) if take.file == name), None):
            return Target(take.blake3, slot, take)
    series = series or state.files.get(name)
    return Target(series.current.blake3, series, series.current, exact=False) if series else None


def _by_last_part(state: State, part: str) -> Slot | None:
    ending = _composed(f"/{part}")
    found = sorted(name for name in state.slots if _composed(name).endswith(ending)) if part else []
    if len(found) > 1:
        raise Rejected(f"'{part}' could be {' or '.join(found[:8])}; give the whole name")
    return state.slots[found[0]] if found else None


def _by_hash(state: State, prefix: str) -> str | None:
    if prefix in state.objects:
        return prefix
    found = [digest for digest in state.objects if digest.startswith(prefix)]
    if len(found) > 1:
        raise Rejected(f"{len(found)} hashes start with {prefix}; give more of it")
    return found[0] if found else None
