"""The manifest's text, as a function of the state."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from blake3 import blake3
from msgspec.json import encode

from ..model.long_text import in_full
from ..model.records import Version
from ..model.state import ManifestMark, Slot, State
from ..tools.formats import take_keys

TOP_KEYS = ("version", "slots", "cas")
SLOT_KEYS = ("kind", "current", "promoted", "versions", "path")
VERSION_KEYS = frozenset(
    (
        "version",
        "file",
        "created",
        "blake3",
        "size",
        "note",
        "meta",
        "demoted_from",
        "tags",
        "purged",
    )
)
_SLOTS_OPEN, _SLOTS_CLOSE, _ENTRY = b'\n  "slots": {', b"\n  },", b"\n    "
_HEAD, _CHECK, _END = b'\n  "cas": {"head":"', b',"check":"', b'"}\n}\n'
_CHECK_LENGTH = len(_CHECK) + 64 + len(_END)

_ENTRIES_AT_ONCE = 256

Parts = Iterable[bytes | memoryview]


def render(state: State, root: str) -> Parts:
    assert state.summary.started
    top = {"version": 1, "project_id": state.summary.started.name, **state.summary.foreign_top}
    top = in_full(top, state.texts)
    lines = b"".join(b"\n  %b: %b," % (encode(key), encode(value)) for key, value in top.items())
    theirs = (
        b"%b%b: %b" % (_ENTRY, encode(name), encode(in_full(entry, state.texts)))
        for name, entry in sorted(state.foreign.items())
        if name not in state.slots
    )
    slots = sorted(state.slots.values(), key=attrgetter("order"))
    ours = (_entry_text(state, slot, root) for slot in slots if not slot.removed)
    return _finished(chain([b"{", lines, _SLOTS_OPEN], _joined(chain(theirs, ours))), state, root)


def _joined(entries: Iterator[bytes]) -> Iterator[bytes]:
    """With commas between them, and a few at a time, so that the whole text is never held."""
    comma = b""
    while some := b",".join(islice(entries, _ENTRIES_AT_ONCE)):
        yield comma + some
        comma = b","


def splice(old: bytes, state: State, root: str, changed: Iterable[str]) -> Parts:
    """What `render` gives, from the last manifest and the slots changed since, without the rest."""
    first, end = old.index(_SLOTS_OPEN) + len(_SLOTS_OPEN), old.rindex(_SLOTS_CLOSE)
    view, done = memoryview(old), 0
    parts: list[bytes | memoryview] = []
    for slot in sorted((state.slots[name] for name in changed), key=lambda slot: slot.order):
        start = old.find(b"%b%b: " % (_ENTRY, encode(slot.name)), max(first, done), end)
        if start < 0:
            parts += [view[done:end], b"," if parts or end > first else b""]
            done = end
        else:
            following = old.find(b"," + _ENTRY + b'"', start, end)
            parts.append(view[done:start])
            done = end if following < 0 else following
        parts.append(_entry_text(state, slot, root))
    return _finished([*parts, view[done:end]], state, root)


def own_head(data: bytes, state: State, root: str) -> str | None:
    """The head of a manifest that is exactly as the store wrote it, else None."""
    *_, check = _with_check([memoryview(data)[:-_CHECK_LENGTH]], state, root)
    start = data.rfind(_HEAD) + len(_HEAD)
    return data[start : start + 64].decode() if data.endswith(check) else None


def slot_entry(slot: Slot) -> dict[str, Any]:
    tags: dict[int, list[str]] = {}
    for tag in sorted(slot.tags) if slot.tags else ():
        tags.setdefault(slot.tags[tag], []).append(tag)
    current = slot.current
    path = None if slot.vacant else slot.stem + current.ext
    versions = [
        _version_entry(take, path if take is current else None, tags.get(take.version))
        for take in slot.versions
    ]
    return {"kind": slot.kind, "current": path, "promoted": slot.promoted, "versions": versions}


def logs_entry(mark: ManifestMark) -> dict[str, Any]:
    return {path: {"length": n, "chain": chain} for path, (n, chain) in sorted(mark.logs.items())}


def shown_path(slot: Slot) -> str | None:
    return slot.file_of(slot.current) if slot.vacant else slot.path


def foreign_part(entry: object) -> dict[str, Any]:
    """The keys of a slot's entry, and of its versions, that are not the store's."""
    if not isinstance(entry, dict):
        return {}
    part = {key: value for key, value in entry.items() if key not in SLOT_KEYS}
    listed = entry.get("versions")
    versions = [
        {key: value for key, value in row.items() if key == "version" or key not in VERSION_KEYS}
        for row in (listed if isinstance(listed, list) else ())
        if isinstance(row, dict) and isinstance(row.get("version"), int)
        if not VERSION_KEYS.issuperset(row)
    ]
    return {**part, "versions": versions} if versions else part


def _version_entry(
    take: Version, current_name: str | None, tags: list[str] | None
) -> dict[str, Any]:
    row: dict[str, Any] = {
        "version": take.version,
        "file": None if take.purged else take.file or current_name,
        "created": take.created,
        "blake3": take.blake3,
        "size": take.size,
    }
    if take.note or take.meta or take.demoted_from or tags or take.purged:
        optional = {"note": take.note, "meta": take.meta, "demoted_from": take.demoted_from}
        row |= {k: v for k, v in (optional | {"tags": tags, "purged": take.purged}).items() if v}
    return row


def _entry_text(state: State, slot: Slot, root: str) -> bytes:
    entry = slot_entry(slot)
    versions = entry.pop("versions")
    known = state.foreign.get(slot.name)
    foreign = foreign_part(known) if known else {}
    if known and (claim := take_keys.open_claim(known)):
        path = take_keys.claimed_path(root, state, slot)
        entry["path"] = f"{root}/{path}" if path else claim
    elif state.summary.absolute_paths:
        entry["path"] = f"{root}/{shown_path(slot)}"
        entry |= take_keys.keys_of_current(foreign, slot)
    if foreign:
        theirs = {row["version"]: row for row in foreign.pop("versions", ())}
        versions = [row | _row_keys(state, theirs.get(row["version"], {})) for row in versions]
        entry |= foreign
    if known:
        entry = in_full(entry, state.texts)
    rows = b",\n      ".join(map(encode, versions))
    return b'%b%b: %b,"versions":[\n      %b]}' % (
        _ENTRY,
        encode(slot.name),
        encode(entry)[:-1],
        rows,
    )


def _row_keys(state: State, keys: dict[str, Any]) -> dict[str, Any]:
    """A take's long URL is written out only for the current one, where Ralphy itself puts it."""
    return dict(in_full(keys, state.texts)) | take_keys.take_keys(keys)


def _finished(parts: Parts, state: State, root: str) -> Parts:
    mark = state.summary.mark
    assert mark
    end = [_SLOTS_CLOSE, _HEAD, mark.head.encode(), b'","logs":', encode(logs_entry(mark))]
    return _with_check(chain(parts, [b"".join(end)]), state, root)


def _with_check(parts: Parts, state: State, root: str) -> Parts:
    # Absolute paths go stale when the project moves, and so must the check.
    hasher = blake3(root.encode(errors="replace") if state.summary.absolute_paths else b"")
    for part in parts:
        hasher.update(part)
        yield part
    yield _CHECK + hasher.hexdigest().encode() + _END
