"""Recording a redaction, for the command, for a join, and again where its record was lost.

The vault lists this copy's redactions in a file of their own. Without it, a journal that lost such
a record would name the erased content again, and a repair would fetch that from a remote.
"""

import io
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, zip_longest

import msgspec
from msgspec.structs import replace

from ..model.chain import chain_lines, decode_records, hash_of
from ..model.errors import Damaged
from ..model.free_text import MASK, pairs
from ..model.purging import Chosen, is_current, purge_event, untagging
from ..model.records import Event, Masked, Purged, Redacted, Sealed, Version
from ..model.redactions import applied, are_as_left, recorded_in, vouched
from ..model.refs import all_series
from ..model.state import Series, State
from ..store import disk, files
from ..store.history import events_of
from ..store.journal import read_from
from ..store.layout import Layout
from .converge import converge, purge_work
from .seals import Content, sealed_lines, seals_in_force
from .transaction import Transaction


def record(
    txn: Transaction, draft: Redacted, journal: bytes, logs: Iterable[str], content: Content
) -> Chosen:
    """Emit a redaction, with the hashes that follow from it, and the purge that goes with it.

    `journal` has the masks already. `logs` are those whose lines may have changed. Every version
    with erased content is purged and returned, whatever its tags, unless it is a current one.
    """
    seals = seals_in_force(chain(events_of(decode_records(journal)), txn.events, [draft]))
    chains = {}
    for path in sorted(seals.keys() & set(logs)):
        before = chain_lines("", sealed_lines(seals[path][:-1], content))
        chains[path] = before, chain_lines(before, sealed_lines(seals[path][-1:], content))
    edges = {head: mask.edges for head, mask in draft.records.items()}
    txn.emit(replace(draft, records=vouched(journal, edges), logs=chains))
    erased = txn.state.objects.keys() & draft.erased
    versions = [pair for pair in versions_with(txn.state, erased) if not is_current(*pair)]
    for event in untagging(versions):
        txn.emit(event)
    if erased:
        txn.emit(purge_event(txn.state, versions, sorted(erased))[0])
    return versions


def versions_with(state: State, digests: Container[str]) -> list[tuple[Series, Version]]:
    takes = ((series, take) for series in all_series(state) for take in series.versions)
    return [(series, take) for series, take in takes if take.blake3 in digests and not take.purged]


def lost_from(root: str, *journals: bytes) -> list[Redacted]:
    """The redactions that this copy has had, and whose work none of the journals records."""
    if not (listed := _listed(root)):
        return []
    recorded = combined(recorded_in(*journals))
    heads = {hash_of(line) for journal in journals for line in io.BytesIO(journal)}
    erased = set(recorded.erased)

    def is_recorded(head: str, mask: Masked) -> bool:
        known = recorded.records.get(head)
        return known is not None and set(pairs(mask.edges)) <= set(pairs(known.edges))

    return [
        each
        for each in listed
        if not erased.issuperset(each.erased)
        or not all(is_recorded(*item) for item in each.records.items() if item[0] in heads)
    ]


def erased_unrecorded(root: str) -> set[str]:
    """The content that lost redactions erased, which must not be fetched from a remote again.

    A history from before a redaction needs that content, for `redact` to find the secret in it.
    """
    journal = read_from(root) if _listed(root) else b""
    lost = lost_from(root, journal)
    return set(combined(lost).erased) if applied(journal, lost) == journal else set()


def record_lost(txn: Transaction, journal: bytes) -> None:
    """Emit again the redactions whose records were lost, and plan their purge."""
    if not (lost := lost_from(txn.store.root, journal)):
        return
    draft = combined(lost)
    # No hash covers the list, so it is never a reason to delete bytes or to accept other text.
    erased = set(draft.erased)
    erased -= {t.blake3 for s, t in versions_with(txn.state, erased) if is_current(s, t)}
    if applied(journal, lost) != journal or any(map(txn.vault.has, erased)):
        txn.store.warn(
            "this history is from before a redaction, so the secret is back; "
            "run `ralph-cas redact` again"
        )
        return
    try:
        if not are_as_left(journal, lost) or swaps_lines(draft, txn.vault.sound_chunks):
            raise Damaged(f"the text is not as {_list_path(txn.store.root)} says it was left")
        record(txn, draft, journal, draft.logs, txn.content)
    except Damaged as error:
        txn.store.warn(f"a redaction whose record was lost cannot be recorded again: {error}")
    for purge in [event for event in txn.events if isinstance(event, Purged)]:
        converge(txn, purge_work(txn.state, purge))


def swaps_lines(redaction: Redacted, content: Content) -> bool:
    """Whether sealed lines that are still here differ from their masked copy by more than stars."""
    for old, new in redaction.seals.items():
        if (before := content(old)) is not None and (after := content(new)) is not None:
            lines = zip_longest(files.lines_of(before), files.lines_of(after), fillvalue=b"")
            for line, masked in lines:
                if line != masked and not _is_masked_copy(line, masked):
                    return True
    return False


def _is_masked_copy(line: bytes, masked: bytes) -> bool:
    kept = re.finditer(b"[^%b]+" % MASK, masked)
    return len(line) == len(masked) and all(line.startswith(run[0], run.start()) for run in kept)


def misstated_logs(state: State, events: list[Event], content: Content) -> Iterator[str]:
    """The logs for which a redaction gives a hash that their sealed lines do not have."""
    paths = {path for event in events if isinstance(event, Redacted) for path in event.logs}
    seals = seals_in_force(events) if paths else {}
    for path in sorted(paths & seals.keys()):
        with suppress(Damaged):  # Lost lines are a finding of their own.
            if (
                chain_lines("", sealed_lines(seals[path], content))
                != state.summary.logs[path].chain
            ):
                yield path


def update_list(root: str, journal: bytes) -> None:
    """Have the vault list the journal's redactions, and the lost ones. Call with the lock held."""
    if (due := [*recorded_in(journal), *lost_from(root, journal)]) != _listed(root):
        disk.replace(_list_path(root), [msgspec.json.encode(each) + b"\n" for each in due])


def _listed(root: str) -> list[Redacted]:
    found = []
    for line in io.BytesIO(files.read_bytes(_list_path(root)) or b""):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            found.append(msgspec.json.decode(line, type=Redacted))
    return found


def _list_path(root: str) -> str:
    return f"{Layout(root).vault}/redactions.jsonl"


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
