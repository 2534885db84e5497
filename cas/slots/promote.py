"""Choosing which version is current, and naming versions."""

from msgspec import Struct
from msgspec.structs import replace

from ..model.errors import Damaged, NotFound, Rejected
from ..model.names import archived_name, check_tag
from ..model.records import Added, Promoted, Tagged
from ..model.refs import pick
from ..model.state import Slot, Tracked
from ..reconcile.found import catch_up
from ..reconcile.settle import archive_current, drop_old_names, settle
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store.handle import Store
from .lookup import find
from .put import Stored, stored_version


class Tag(Struct, frozen=True):
    name: str
    version: int
    tag: str


def promote(store: Store, ref: str, which: str) -> Stored:
    with transaction(store, "promote") as txn:
        target = find(store, txn.state, ref)
        if not isinstance(slot := target.series, Slot):
            raise Rejected(f"{ref} is not a slot; `ralph-cas restore` brings back a tracked file")
        if target.exact and target.take != pick(slot, which).take:
            raise Rejected(f"{ref} and {which} are two versions; give the slot's name and one")
        make_current(txn, slot, which)
    return stored_version(slot)


def make_current(txn: Transaction, slot: Slot, which: str | None) -> None:
    """With no `which`, whatever is newest once other tools' takes are recorded."""
    touched = catch_up(txn, slot.name, slot.stem, slot.current.ext)
    wanted, outgoing = (
        pick(slot, str(slot.current.version) if which is None else which),
        slot.current,
    )
    assert wanted.take
    if wanted.take.purged:
        raise Rejected(f"{wanted.label} was purged")
    if wanted.take.version != outgoing.version or slot.vacant:
        # Where another tool took its .vN name, an earlier demotion has given it one.
        demotions = (take.demoted_from for take in slot.versions if not take.purged)
        if outgoing.file is None and outgoing.version not in demotions:
            archive_current(txn, slot)
            number = slot.next_number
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
    if wanted.blake3 in settle(txn, slot, {*touched, wanted.blake3, outgoing.blake3}):
        raise Damaged(f"no good copy of {wanted.label} is left; see `ralph-cas verify`")
    if wanted.take.version != outgoing.version:
        drop_old_names(txn, slot)


def tag(store: Store, ref: str, name: str, *, delete: bool = False) -> Tag:
    """A tag names one version of a slot or file; tagging another moves it."""
    check_tag(name)
    with transaction(store, "tag") as txn:
        target = find(store, txn.state, ref)
        series, take = target.series, target.take
        if series is None or take is None:
            raise Rejected(f"{ref} is only a hash; tag a version, such as SLOT@v2")
        if isinstance(series, Slot) and not target.exact:
            # The tag is for what the user sees at the name, which may be newer than our record.
            if touched := catch_up(txn, series.name, series.stem, take.ext):
                settle(txn, series, touched)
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
