"""The part of recording a redaction that the command and a join share."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from ..model.chain import chain_lines, decode_records
from ..model.purging import Chosen, purge_event
from ..model.records import Event, Redacted, Sealed
from ..model.redactions import vouched
from ..store import disk
from ..store.history import events_of
from ..store.layout import Layout
from .seals import Content, sealed_lines, seals_in_force
from .transaction import Transaction


def record(
    txn: Transaction,
    draft: Redacted,
    journal: bytes,
    logs: Iterable[str],
    content: Content,
    versions: Chosen = (),
) -> None:
    """Emit a redaction, with the hashes that follow from it, and the purge that goes with it.

    `journal` has the masks already. `logs` are those whose lines may have changed.
    """
    seals = seals_in_force(chain(events_of(decode_records(journal)), txn.events, [draft]))
    chains = {}
    for path in sorted(seals.keys() & set(logs)):
        before = chain_lines("", sealed_lines(seals[path][:-1], content))
        chains[path] = before, chain_lines(before, sealed_lines(seals[path][-1:], content))
    edges = {head: mask.edges for head, mask in draft.records.items()}
    txn.emit(replace(draft, records=vouched(journal, edges), logs=chains))
    if digests := [digest for digest in sorted({*draft.erased}) if digest in txn.state.objects]:
        txn.emit(purge_event(txn.state, versions, digests)[0])


def combined(redactions: Iterable[Redacted]) -> Redacted:
    """One draft that does what these did, one after another."""
    whole = Redacted({})
    for each in redactions:
        for head, mask in each.records.items():
            earlier = whole.records[head].edges if head in whole.records else []
            whole.records[head] = replace(mask, edges=earlier + mask.edges)
        whole.logs.update(each.logs)
        whole.seals.update({o: each.seals.get(n, n) for o, n in whole.seals.items()} | each.seals)
        whole.texts.update(each.texts)
        whole.erased.extend(each.erased)
    return whole


def with_masked_copy(event: Event, copies: Mapping[str, str]) -> Event:
    """A seal whose first content a redaction has erased, with the digest of what replaced it."""
    if isinstance(event, Sealed) and event.blake3 in copies:
        return replace(event, blake3=copies[event.blake3])
    return event


def drop_caches(root: str) -> None:
    """They may quote the old text. What each remote was sent is worth keeping, and has no text."""
    folder = Layout(root).cache
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if not name.startswith("pushed-"):
                disk.remove_tree(f"{folder}/{name}")
        disk.sync(folder)
