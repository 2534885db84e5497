"""A remote's history is outside input: each event is checked before it is folded."""

from collections.abc import Iterator

from blake3 import blake3

from ..model import clashes, fold, records
from ..model.chain import decode_records
from ..model.errors import Rejected
from ..model.free_text import MASK
from ..model.names import MAX_NAME_BYTES, MAX_PATH_BYTES, folded, is_digest, path_fault, split_name
from ..model.records import FORMAT, Event, Version
from ..model.refs import all_series
from ..model.renames import paths_of
from ..model.side_files import SIDES
from ..model.state import Log, Series, State
from ..model.text import shortened
from ..store import config
from ..store.layout import MANIFEST

_SIZES = {"link": range(1, 4096), "folder": range(1)}


def checked_state(theirs: bytes, trusted: int, url: str) -> State:
    """The state that a remote's journal adds up to. Its first `trusted` bytes are ours too."""
    state = fold.fold(decode_records(theirs[:trusted]))
    known_config = state.summary.config
    for head, commit in decode_records(theirs[trusted:]):
        for event in commit.events:
            try:
                if fault := next(_faults(state, event), None):
                    raise _refusal(url, f"record {head[:12]} {fault}")
                fold.apply(state, event, commit.time)
            except LookupError:
                raise _refusal(url, f"record {head[:12]} names what does not exist") from None
        fold.close(state, head, commit)
    if fault := next(_end_faults(state, known_config), None):
        raise _refusal(url, fault)
    return state


def _refusal(url: str, fault: str) -> Rejected:
    return Rejected(f"{url} has a history that cannot be used, so nothing was changed: {fault}")


def _faults(state: State, event: Event) -> Iterator[str]:
    if (state.summary.started is None) != isinstance(event, records.Started):
        yield "does not start the project exactly once"
    match event:
        case records.Started() | records.Upgraded() if (
            not state.summary.format < event.format <= FORMAT
        ):
            yield f"has format {event.format}"
        case records.Added(slot=name, stem=stem, take=take):
            slot = state.slots.get(name)
            yield from _path(stem + take.ext)
            yield from _version(state, slot, take)
            if not name or "/" in take.ext or (slot and slot.stem != stem):
                yield f"gives the slot {shortened(name)} a file that is not its own"
            if take.kind != "file":
                yield f"has a {take.kind} as a version of a slot"
            if take.file is not None:
                yield from _archive(stem, take.file)
        case records.Archived():
            yield from _archive(state.slots[event.slot].stem, event.file)
            yield from _exists(state.slots[event.slot], event.version)
        case records.Promoted():
            yield from _exists(state.slots[event.slot], event.version)
        case records.Moved():
            yield from _move(state, event)
        case records.Tagged() if event.version is not None:
            series = (state.files if event.tracked else state.slots)[event.name]
            yield from _exists(series, event.version)
        case records.FileChanged():
            yield from _path(event.path)
            yield from _version(state, state.files.get(event.path), event.take)
        case records.Rescued():
            # Its path only says where the bytes were found, which may be in the store.
            if event.path.startswith("/") or ".." in event.path.split("/"):
                yield f"has the path {shortened(event.path)}, which leaves the project"
            yield from _content(state, event.blake3, event.size)
        case records.Sealed():
            yield from _seal(state, event)
        case records.Accepted():
            yield from _path(event.path)
        case records.Redacted():
            chains = (chain for pair in event.logs.values() for chain in pair if chain)
            if not all(map(is_digest, (*chains, *event.seals.values(), *event.erased))):
                yield "has a redaction with something else for a hash"
        case records.Purged():
            for name, number in event.versions:
                yield from _exists(state.slots[name], number)
            for path, number in event.files:
                yield from _exists(state.files[path], number)


def _move(state: State, move: records.Moved) -> Iterator[str]:
    slot = state.slots[move.slot]
    if not move.name:
        yield f"leaves the slot {shortened(move.slot)} without a name"
    for take in slot.versions:
        current, *archived = paths_of(slot, take, move.stem)
        yield from _path(current)
        for file in archived:
            yield from _archive(move.stem, file)
    if fault := clashes.move_fault(state, move):
        yield f"renames {shortened(move.slot)}, although {shortened(fault)}"


def _path(path: str) -> Iterator[str]:
    fault, encoded = path_fault(path), path.encode()
    if folded(path).partition("/")[0] == MANIFEST:
        fault = "is the manifest's"
    if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        fault = "is too long"
    if fault:
        yield f"has the path {shortened(path)}, which {fault}"


def _archive(stem: str, file: str) -> Iterator[str]:
    yield from _path(file)
    if split_name(file)[1] is None or not file.startswith(f"{stem}.v"):
        yield f"has {shortened(file)} as a .vN name of {shortened(stem)}"


def _exists(series: Series, number: int) -> Iterator[str]:
    if series.find(number) is None:
        yield f"names {shortened(series.name)}@v{number}, which does not exist"


def _version(state: State, series: Series | None, take: Version) -> Iterator[str]:
    if not (series.next_number if series else 1) <= take.version < 1 << 40:
        yield f"has v{take.version} out of order"
    if take.mode & ~0o777 or not take.mode & 0o400:
        yield f"has the mode {take.mode:o}"
    if any(mode & ~0o777 for mode in (take.own_mode, *take.folder_modes)):
        yield "has a mode with more than permissions in it"
    if not 0 <= (take.mtime_ns or 0) <= records.LATEST_MTIME_NS:
        yield "has a modified time that no file can have"
    if any(suffix not in SIDES for suffix, _ in take.sides or ()):
        yield "has a side file that no database has"
    if take.kind != "file" and take.size not in _SIZES[take.kind]:
        yield f"has a {take.kind} of {take.size} bytes"
    yield from _content(state, take.blake3, take.size)


def _content(state: State, digest: str, size: int) -> Iterator[str]:
    blob = state.objects.get(digest)
    if not is_digest(digest):
        yield f"has {shortened(digest)} as a hash"
    if not 0 <= size < 1 << 60 or (blob and blob.size != size):
        yield f"has a wrong size for {digest[:16]}"


def _seal(state: State, seal: records.Sealed) -> Iterator[str]:
    yield from _path(seal.path)
    yield from _content(state, seal.blake3, seal.length)
    log = state.summary.logs.get(seal.path) or Log()
    sound = is_digest(seal.chain) and 0 <= seal.offset <= log.length
    if seal.text is not None:
        text = seal.text.encode()
        # A redaction leaves the old digest. The log's chain, which a pull checks, covers the text.
        sound &= len(text) == seal.length
        sound &= MASK in text or blake3(text).hexdigest() == seal.blake3
    if not sound:
        yield f"has a seal that does not fit {shortened(seal.path)}"


def _end_faults(state: State, known_config: records.Configured | None) -> Iterator[str]:
    current = state.summary.config
    try:
        if current != known_config and current:
            if config.parse(current.text.encode()) != current.settings:
                yield "its config's text and settings differ"
        elif current is None:
            yield "it has no config"
    except Rejected as error:
        yield f"its config has a mistake: {error}"
    needed = {t.blake3 for series in all_series(state) for t in series.versions if not t.purged}
    needed.update(state.rescued)
    needed.update(take.blake3 for slot in state.slots.values() for _, take in slot.names())
    needed.update(kept.current.blake3 for kept in state.files.values() if not kept.deleted)
    if lacking := needed - state.objects.keys():
        yield f"a purge frees {min(lacking)[:16]}, which is still needed"
    if any(blob.slot and blob.slot not in state.slots for blob in state.objects.values()):
        yield "a purge hands an object to a slot that does not exist"
