"""Choosing which version is current, and naming versions."""

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.errors import NotFound, Rejected
from ..model.names import archived_name, check_tag
from ..model.records import Added, Promoted, Tagged
from ..model.refs import as_version, pick, slot_of_path
from ..model.state import Slot, Tracked
from ..reconcile.converge import converge, slot_work
from ..reconcile.outside_takes import archive_current, catch_up
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store.handle import Store
from ..store.vault import no_good_copy
from .lookup import find, working_path
from .numbers import find_to_change, version_of
from .put import Stored, stored_version


class Tag(Struct, frozen=True):
    name: str
    version: int
    tag: str


def promote(store: Store, ref: str, which: str | None) -> Stored:
    """`ref` is a slot, with `which` as its version, or else names the version by itself."""
    with transaction(store, operations.PROMOTE) as txn:
        slot = _slot_of(txn, ref)
        # First, as the user may have chosen among takes that another tool has only just made.
        touched = catch_up(txn, slot.name, slot.stem, slot.current.ext)
        target = as_version(txn.state, find_to_change(store, txn.state, ref, txn.survey))
        take = target.take if target.exact else None
        if which is not None:
            given = version_of(store, txn.state, slot, which, txn.survey)
            if take and take != given:
                raise Rejected(f"{ref} and {which} are two versions; give the slot's name and one")
            take = given
        if take is None:
            raise Rejected(f"say which version of {slot.name}: add vN or a tag, or give its file")
        _switch(txn, slot, str(take.version), touched)
    return stored_version(slot)


def _slot_of(txn: Transaction, ref: str) -> Slot:
    try:
        series = as_version(txn.state, find(txn.store, txn.state, ref)).series
    except NotFound:
        # The slot may be known although this file or number of it is not recorded yet.
        series = slot_of_path(txn.state, working_path(txn.store, ref))
        if series is None:
            if not (name := ref.rpartition("@")[0]):
                raise
            series = find(txn.store, txn.state, name).series
    if not isinstance(series, Slot):
        raise Rejected(f"{ref} is not a slot; `ralph-cas restore` brings back a tracked file")
    return series


def make_current(
    txn: Transaction, slot: Slot, which: str | None, *, catches_up: bool = True
) -> None:
    """With no `which`, whatever is newest once other tools' takes are recorded."""
    touched = catch_up(txn, slot.name, slot.stem, slot.current.ext) if catches_up else set()
    _switch(txn, slot, which, touched)


def _switch(txn: Transaction, slot: Slot, which: str | None, touched: set[str]) -> None:
    wanted, outgoing = (
        pick(slot, str(slot.current.version) if which is None else which),
        slot.current,
    )
    assert wanted.take
    if wanted.take.purged:
        raise Rejected(f"{wanted.label} was purged")
    if slot.removed and wanted.take.version == outgoing.version:
        txn.emit(Promoted(slot.name, outgoing.version))
    elif wanted.take.version != outgoing.version or slot.vacant:
        # Where another tool took its .vN name, an earlier demotion has given it one.
        demotions = (take.demoted_from for take in slot.versions if not take.purged)
        if not (outgoing.file or outgoing.purged or outgoing.version in demotions):
            archive_current(txn, slot)
            number = txn.state.next_number(slot.name, slot)
            demoted = replace(
                outgoing,
                version=number,
                created=txn.now,
                origin="demoted",
                file=archived_name(slot.stem, number, outgoing.ext),
                note=None,
                meta=None,
                demoted_from=outgoing.version,
            )
            txn.emit(Added(slot.name, slot.kind, slot.stem, demoted))
        txn.emit(Promoted(slot.name, wanted.take.version))
    digests = {*touched, wanted.blake3, outgoing.blake3}
    switched = wanted.take.version != outgoing.version
    if wanted.blake3 in converge(txn, slot_work(slot, digests, switched=switched)):
        raise no_good_copy(wanted.label)


def tag(store: Store, ref: str, name: str, *, delete: bool = False) -> Tag:
    """A tag names one version of a slot or file; tagging another moves it."""
    check_tag(name)
    with transaction(store, operations.TAG) as txn:
        # Taking a tag away needs only the slot, so the number cannot mislead.
        target = (find if delete else find_to_change)(store, txn.state, ref)
        target = as_version(txn.state, target)
        series, take = target.series, target.take
        if series is None or take is None:
            raise Rejected(f"no version has the bytes {ref}; tag a version, such as SLOT@v2")
        if isinstance(series, Slot) and not target.exact:
            # The tag is for what the user sees at the name, which may be newer than our record.
            if touched := catch_up(txn, series.name, series.stem, take.ext):
                converge(txn, slot_work(series, touched))
            take = series.current
        before = series.tags.get(name)
        if delete and before is None:
            raise NotFound(f"{series.name} has no tag '{name}'")
        if take.purged and not delete:
            raise Rejected(f"{target.label} was purged")
        number = None if delete else take.version
        if number != before:
            txn.emit(Tagged(series.name, name, number, isinstance(series, Tracked)))
        if before and number and number != before:
            store.warn(f"the tag {name} moved from v{before} to v{number}")
    return Tag(series.name, number or before or 0, name)
