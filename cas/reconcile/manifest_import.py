"""Importing versions that the manifest lists and the journal lacks, as after a git clone."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from ..model.errors import Rejected
from ..model.names import check_tag, folded, kind_of, slot_fault, split_name
from ..model.records import (
    LOST_RECORDS,
    UNKNOWN_PATH,
    Added,
    Archived,
    Noted,
    Promoted,
    Rescued,
    Tagged,
    Version,
)
from ..model.renames import with_stem
from ..store import files
from ..tools.formats.listings import Entry, Row, inside, read_entry, time_of
from .converge import converge, slot_work
from .manifest_file import ManifestFile, table
from .transaction import Transaction


def listed_slots(file: ManifestFile) -> Iterator[tuple[str, Entry]]:
    """The entries that some store wrote, as their hashes show."""
    for name, raw in table(table(file.document).get("slots")).items():
        entry = read_entry(raw)
        if entry and any(row.blake3 for row in entry.versions):
            yield name, entry


def import_manifest(txn: Transaction, file: ManifestFile) -> None:
    """Versions keep their numbers even if their bytes are gone, so no number is used twice."""
    for name, entry in listed_slots(file):
        try:
            _import_slot(txn, name, entry)
        except Rejected as error:
            txn.store.warn(f"the manifest's slot {name} was left out: {error}")
            last = max(row.version for row in entry.versions)
            txn.emit(Noted(LOST_RECORDS, {"spent": {name: last}}))


def rescue_unnamed(txn: Transaction, spared: Collection[str | None] = ()) -> list[str]:
    """Keep the vault's content whose records were lost, so that it can be listed and read."""
    unnamed = sorted(set(txn.vault.digests()).difference(txn.state.objects, spared))
    for digest in unnamed:
        if (chunks := txn.vault.sound_chunks(digest)) is not None:
            txn.emit(Rescued(UNKNOWN_PATH, digest, sum(map(len, chunks))))
    return unnamed


def import_versions(
    txn: Transaction,
    name: str,
    entry: Entry,
    up_to: int | None = None,
    former_stem: str | None = None,
) -> None:
    """Record those of an entry's versions that are later than the slot's last one.

    They are recorded under `former_stem` if the move to the entry's stem is still to be recorded.
    """
    root = txn.store.root
    named = entry.current or next((row.file for row in entry.versions if row.file), None)
    listed_stem, _, ext = split_name(inside(root, named) or "/")
    stem = former_stem or listed_stem
    slot = txn.state.slots.get(name)
    if fault := slot_fault(name, stem, ext):
        raise Rejected(f"it {fault}")
    if txn.state.slot_at.get(folded(stem + ext), name) != name or (slot and slot.stem != stem):
        raise Rejected("its file belongs to another slot")
    txn.way.check_name(stem + ext)
    for row in sorted(entry.versions, key=lambda row: row.version):
        if up_to is not None and row.version > up_to:
            break
        slot = txn.state.slots.get(name)
        own_stem, number, own_ext = split_name(path := inside(root, row.file) or "")
        found_at = path if number and own_stem == listed_stem else None
        archive = found_at and with_stem(found_at, listed_stem, stem)
        if row.blake3 and (slot is None or row.version >= slot.next_number):
            take = _version(
                txn, row, row.blake3, own_ext if archive else ext, found_at, listed_stem
            )
            take = replace(take, file=archive)
            txn.emit(Added(name, entry.kind or kind_of(ext), stem, take, entry.current is None))
        elif slot and archive and (known := slot.find(row.version)) and known.file is None:
            txn.emit(Archived(name, row.version, archive))


def _import_slot(txn: Transaction, name: str, entry: Entry) -> None:
    import_versions(txn, name, entry)
    for row in entry.versions:
        for tag in row.tags:
            with suppress(Rejected):
                check_tag(tag)
                if txn.state.slots[name].find(row.version):
                    txn.emit(Tagged(name, tag, row.version))
    slot = txn.state.slots[name]
    if (
        isinstance(entry.promoted, int)
        and (promoted := slot.find(entry.promoted))
        and not promoted.purged
    ):
        txn.emit(Promoted(name, entry.promoted))
    # Other bytes at a name are for the command that follows to judge.
    held = ((path, take, txn.survey.look(path)) for path, take in slot.names())
    doubtful = {take.blake3 for _, take, seen in held if seen and seen.digest != take.blake3}
    converge(txn, slot_work(slot, {take.blake3 for take in slot.versions} - doubtful))


def _version(
    txn: Transaction, row: Row, digest: str, ext: str, archive: str | None, stem: str
) -> Version:
    status = files.status_of(location := txn.store.path(archive or stem + ext))
    return Version(
        row.version,
        digest,
        row.size,
        txn.survey.privacy.mode_for(location, status) if status else 0o400,
        time_of(row.created) or txn.now,
        "demoted" if row.demoted_from else "found",
        ext,
        archive,
        row.note,
        row.meta,
        row.demoted_from,
        purged=row.purged,
    )
