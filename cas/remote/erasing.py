"""Carrying out recorded redactions on a remote, once its history has them.

Every step can be repeated. A file is removed only once the rest of its content is stored again.
"""

from collections.abc import Mapping
from contextlib import suppress

from ..model import redactions
from ..model.chain import decode_records
from ..model.errors import Failed
from ..model.fold import fold
from ..store import cache
from ..store.vault import Mismatch, Vault
from . import content, histories
from .backend import Backend, read_whole, write_whole
from .content import Inventory, Member
from .decoding import Reader
from .folder import UNFINISHED


def is_due(root: str, url: str, journal: bytes) -> bool:
    """Whether this history has redactions that this copy has not carried out on the remote."""
    count = len(redactions.recorded_in(journal))
    return bool(count) and cache.load(root, histories.cache_name("redacted", url), int) != count


def erased_by(journal: bytes) -> set[str]:
    """What a remote must not keep: all content that was purged up to the last redaction.

    Content that was purged earlier could not be searched, and may hold the secret too.
    """
    if not redactions.recorded_in(journal):
        return set()
    erased = redactions.purged_around_last(journal)[0]
    return erased - fold(decode_records(journal)).objects.keys()


def carry_out(root: str, backend: Backend, journal: bytes, mode: int) -> bool:
    """Returns whether anything was left to do.

    `journal` is the remote's whole history, with its redactions applied.
    """
    if not (recorded := redactions.recorded_in(journal)):
        return False
    listed = histories.listed(backend)
    if listed[-1].end != len(journal):
        raise Failed(f"{backend.url} was pushed to meanwhile; push again to finish the redaction")
    changed = _remove_unfinished(backend) if is_due(root, backend.url, journal) else []
    for segment, data in zip(listed, histories.fetch(backend, listed), strict=True):
        if (masked := redactions.applied(data, recorded)) != data:
            write_whole(backend, key := histories.key(segment.start), masked, mode)
            changed.append(key)
    if erased := erased_by(journal):
        changed += _erase(root, backend, erased, content.known_sizes(fold(decode_records(journal))))
    cache.save(root, histories.cache_name("redacted", backend.url), len(recorded))
    return bool(changed)


def _remove_unfinished(backend: Backend) -> list[str]:
    """A push that was killed may have left the start of any file, with the secret in it."""
    keys = [f"{UNFINISHED}/{name}" for name in backend.sizes(UNFINISHED) if name.endswith(".part")]
    for key in keys:
        backend.remove(key)
    return keys


def _erase(root: str, backend: Backend, erased: set[str], sizes: Mapping[str, int]) -> list[str]:
    """Returns the keys of the files that are removed."""

    def goes(member: Member) -> bool:
        return member.digest in erased or member.base in erased

    inventory, vault = content.take_inventory(backend, None), Vault.of(root)
    doomed = {key: members for key, members in inventory.files.items() if any(map(goes, members))}
    reader = Reader(backend, inventory, sizes, vault.sound_chunks)
    orphans = {m.digest for members in doomed.values() for m in members if goes(m)} - erased
    for digest in sorted(orphans & sizes.keys()):
        _write_without_base(backend, reader, vault, Member(digest, sizes[digest]))
    for key, members in doomed.items():
        if staying := [member for member in members if not goes(member)]:
            _repack(backend, inventory, vault, key, staying)
    for key in doomed:
        backend.remove(key)
    return list(doomed)


def _write_without_base(backend: Backend, reader: Reader, vault: Vault, raw: Member) -> None:
    """Write a delta's content raw, as its base is about to go. One that is lost stays lost."""
    key, mode = content.loose_key(raw), vault.readers(raw.digest)
    if reader.content(raw.digest) is not None:
        with suppress(Mismatch):
            backend.write(key, lambda: reader.content(raw.digest) or (), raw.size, mode)


def _repack(
    backend: Backend, inventory: Inventory, vault: Vault, key: str, staying: list[Member]
) -> None:
    places = [(m, p) for m in staying for p in inventory.places.get(m.digest, ()) if p.key == key]
    if not places:  # The pack is cut short before all of them.
        return
    old, mode = read_whole(backend, key, 0, max(p.start + p.size for _, p in places)), 0o444
    for member, _ in places:
        mode &= vault.readers(member.digest)
    new_key, index = content.pack_index([member for member, _ in places])
    parts = [old[place.start : place.start + place.size] for _, place in places]
    if sum(map(len, parts)) == sum(place.size for _, place in places):  # Else it was removed.
        write_whole(backend, new_key, b"".join([index, *parts]), mode)
