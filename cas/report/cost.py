"""What the generations and the agent's own calls cost.

Sums are exact decimals, and an unpriced call is never free.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec

from ..logs import reading
from ..logs.lines import Unreadable, objects
from ..logs.names import EXPERIMENTS, GENERATIONS
from ..logs.reading import Reader, Row
from ..model.errors import Rejected
from ..model.state import State
from ..model.text import counted, shortened
from ..model.times import format_time
from ..store import files, history, step_journal
from ..store.handle import Store
from ..tools.formats import loop_logs, ml_ralph_log
from ..tools.formats.values import EXACT, Charge

if TYPE_CHECKING:
    from ..logs.catalog import Catalog
    from ..logs.takes import Mention
    from .rounds import Rounds

_add = EXACT.add


class CostGroup(msgspec.Struct):
    key: str | None
    total_usd: Decimal = Decimal(0)
    calls: int = 0
    unpriced: int = 0
    errors: int = 0
    # The part of the group that rests on a guess. By slot, these are calls that name no slot but
    # wrote a slot's file. By outcome, they are calls that were matched to a take without a hash.
    inferred: list[CostGroup] = []

    @classmethod
    def of(cls, groups: Iterable[CostGroup]) -> CostGroup:
        """Their sum."""
        total = cls(None)
        for group in groups:
            total.total_usd = _add(total.total_usd, group.total_usd)
            total.calls += group.calls
            total.unpriced += group.unpriced
            total.errors += group.errors
        return total

    def count(self, price: Decimal | None, failed: bool) -> None:
        self.calls += 1
        self.errors += failed
        if price is None:
            self.unpriced += 1
        else:
            self.total_usd = _add(self.total_usd, price)


class Cost(msgspec.Struct, frozen=True):
    total_usd: Decimal
    calls: int
    unpriced: int
    errors: int
    by: str
    groups: list[CostGroup]
    # How many lines could not be read, and where the first few of them are.
    left_out: int = 0
    unreadable: list[Unreadable] = []


class _Names(TypedDict, total=False):
    slot: Any
    local: Any
    blake3: Any


def _day(fields: Mapping[str, Any]) -> str | None:
    return time.date().isoformat() if (time := reading.time_of(fields)) else None


_NAMES_OR_OTHER = _Names | list[msgspec.Raw] | str | float | bool | None
# Each grouping lists the fields that it needs. Not decoding the others saves most of the time.
_KEYS: dict[str, tuple[Callable[[Mapping[str, Any]], str | None], dict[str, Any]]] = {
    "kind": (lambda fields: reading.word(fields.get("kind")), {"kind": Any}),
    "slot": (
        reading.stated_slot,
        {"slot": Any, "input": _NAMES_OR_OTHER, "output": _NAMES_OR_OTHER},
    ),
    "endpoint": (reading.stated_endpoint, {"endpoint": Any, "model": Any}),
    "provider": (lambda fields: reading.word(fields.get("provider")), {"provider": Any}),
    "day": (_day, {"timestamp": Any, "ts": Any}),
}
# These need the store as well as the log, so `cost_of_calls` groups by them.
_NEED_THE_STORE = ("outcome", "round")
GROUPINGS = (*_KEYS, *_NEED_THE_STORE)
OUTCOMES = ("kept", "rejected", "failed", "unmatched")


def cost(store: Store, by: str, since: datetime | None = None) -> Cost:
    start = format_time(since) if since else None
    if by in _NEED_THE_STORE:
        from ..logs.catalog import Catalog
        from .rounds import Rounds

        catalog = Catalog(store, history.read_state(store, required=False))
        calls = calls_since(catalog, start)
        charges = agent_charges(store, catalog.state, catalog.research)
        steps = step_journal.newest_first(store.root)
        rounds = Rounds(catalog, steps, charges) if by == "round" else None
        catalog.finish()
        return cost_of_calls(catalog, calls, charges_since(store, charges, start), by, rounds)
    state = history.load(store.root).state if history.exists(store.root) else State()
    reader, other_reader = (Reader(store.root, store.warn, state) for _ in range(2))
    if by not in _KEYS:
        raise Rejected(f"cannot group by {shortened(by)}; choose from {', '.join(GROUPINGS)}")
    key_of, needed = _KEYS[by]
    follows_slots = by == "slot" and bool(reader.renames)
    needed = {"status": Any, "cost_usd": Any, "costUsd": Any, **needed}
    needed |= _KEYS["day"][1] if since or follows_slots else {}
    decode = msgspec.json.Decoder(TypedDict("Call", needed, total=False)).decode  # type: ignore[operator]
    groups: dict[str | None, CostGroup] = {}
    inferred: dict[str | None, CostGroup] = {}
    folder = reader.folder_of(GENERATIONS)
    for line, _, _, fields in objects(folder, GENERATIONS, reader.leave_out, decode):
        if since and not ((time := reading.time_of(fields)) and time >= since):
            if time is None:
                reader.remark_on_time(GENERATIONS, line, "left out")
            continue
        price = reading.price(stated := reading.stated_cost(fields))
        if price is None and stated is not None:
            reader.remark_on_cost(line)
        status = fields.get("status")
        failed = status != "ok" and reading.word(status) == "error"
        key = reader.slot_now(key_of(fields), fields) if follows_slots else key_of(fields)
        (groups.get(key) or groups.setdefault(key, CostGroup(key))).count(price, failed)
        if key is None:
            if by == "day":
                reader.remark_on_time(GENERATIONS, line, "counted under no day")
            elif (local := reading.output_local(fields)) and (slot := reader.slot_of_path(local)):
                now = reader.slot_now(slot, fields)
                inferred.setdefault(now, CostGroup(now)).count(price, failed)
    if inferred:
        groups[None].inferred = list(inferred.values())
    charges = agent_charges(store, state, other_reader.rows(EXPERIMENTS))
    reader.finish()
    other_reader.finish()
    return _summed(groups, charges_since(store, charges, start), by, reader)


def calls_since(catalog: Catalog, start: str | None) -> list[Mention]:
    for entry in (mention.entry for mention in catalog.calls) if start else ():
        if entry.time is None:
            catalog.reader.remark_on_time(entry.log, entry.line, "left out")
    return [call for call in catalog.calls if (call.entry.time or "") >= (start or "")]


def agent_charges(store: Store, state: State, research: Iterable[Row]) -> list[Charge]:
    """All of them, whatever their time, since a running total needs the one before it."""
    return [*_loop_charges(store, state), *ml_ralph_log.charges(research)]


def charges_since(store: Store, every: list[Charge], start: str | None) -> list[Charge]:
    if start and (undated := sum(charge.time is None for charge in every)):
        store.warn(f"left out {counted(undated, 'call')} of the agent with no clear time")
    return [charge for charge in every if (charge.time or "") >= (start or "")]


def _loop_charges(store: Store, state: State) -> Iterator[Charge]:
    """A transcript that was deleted still counts, if the store has it."""
    folder = loop_logs.TRANSCRIPTS
    on_disk: set[str] = set()
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(store.path(folder)) as listing:
        on_disk = {f"{folder}/{entry.name}" for entry in listing if entry.is_file()}

    def lines(path: str) -> Iterator[bytes]:
        from ..store.vault import Vault

        try:
            if path in on_disk:
                yield from files.lines_of(files.file_chunks(store.path(path)))
            elif chunks := Vault.of(store.root).sound_chunks(state.files[path].current.blake3):
                yield from files.lines_of(chunks)
        except OSError as error:
            store.warn(f"{path} cannot be read, so its cost is unknown: {error.strerror}")

    return loop_logs.charges(on_disk.union(state.files), lines)


def _summed(
    groups: dict[str | None, CostGroup],
    charges: Iterable[Charge],
    by: str,
    reader: Reader,
    rounds: Rounds | None = None,
) -> Cost:
    """Add the agent's calls to the groups of generations, and add those up."""
    for charge in charges:
        keys = {"slot": None, "outcome": "agent", "day": charge.time and charge.time[:10]}
        keys["round"] = rounds.key_at(charge.time) if rounds else None
        key = keys.get(by, charge.source)
        groups.setdefault(key, CostGroup(key)).count(charge.cost_usd, charge.failed)
    ordered = _in_order(groups.values(), by)
    total = CostGroup.of(ordered)
    return Cost(
        total_usd=_tidy(total.total_usd),
        calls=total.calls,
        unpriced=total.unpriced,
        errors=total.errors,
        by=by,
        groups=ordered,
        left_out=reader.left_out,
        unreadable=reader.unreadable,
    )


def _in_order(groups: Iterable[CostGroup], by: str) -> list[CostGroup]:
    """Outcomes as given, days and rounds in order, others dearest first; no key comes last."""
    tidied = [
        msgspec.structs.replace(g, total_usd=_tidy(g.total_usd), inferred=_in_order(g.inferred, by))
        for g in groups
    ]
    if by == "outcome":
        return tidied
    return sorted(
        tidied,
        key=lambda group: (
            group.key is None,
            0 if by in ("day", "round") else EXACT.minus(group.total_usd),
            group.key,
        ),
    )


def _tidy(amount: Decimal) -> Decimal:
    """The same amount, written in cents or with as many more digits as it needs."""
    cents = EXACT.quantize(amount, Decimal("0.01"))
    return cents if cents == amount else EXACT.normalize(amount)


def outcome(catalog: Catalog, mention: Mention) -> str:
    if mention.entry.failed:
        return "failed"
    take = catalog.take_of.get(mention)
    return "unmatched" if take is None else "kept" if take.kept else "rejected"


def cost_of_calls(
    catalog: Catalog,
    calls: Iterable[Mention],
    charges: Iterable[Charge],
    by: str,
    rounds: Rounds | None,
) -> Cost:
    """Sum calls that have been matched to takes, by kind, endpoint, slot, round or outcome."""
    keys: dict[str, Callable[[Mention], tuple[str | None, str | None]]] = {
        "kind": lambda mention: (mention.entry.kind, None),
        "endpoint": lambda mention: (mention.entry.endpoint, None),
        "slot": lambda mention: (mention.entry.slot, mention.inferred_slot),
        "round": lambda mention: (rounds.key_at(mention.entry.time) if rounds else None, None),
        "outcome": lambda mention: (
            key := outcome(catalog, mention),
            key if mention.entry.match == "inferred" else None,
        ),
    }
    groups: dict[str | None, CostGroup] = {k: CostGroup(k) for k in OUTCOMES if by == "outcome"}
    parts: dict[str, CostGroup] = {}
    for mention in calls:
        name, part = keys[by](mention)
        if name not in groups:
            groups[name] = CostGroup(name)
        groups[name].count(mention.entry.cost_usd, mention.entry.failed)
        if part:
            if part not in parts:
                parts[part] = CostGroup(part)
                groups[name].inferred.append(parts[part])
            parts[part].count(mention.entry.cost_usd, mention.entry.failed)
    return _summed(groups, charges, by, catalog.reader, rounds)
