"""What a logged line says, under whichever of its spellings the writer used."""

import functools
from collections.abc import Mapping
from datetime import datetime
from decimal import Context, Decimal
from typing import Any

import msgspec

from ..model.times import format_time, parse_time
from .lines import mended
from .masking import is_surely_clean, masked, masked_entry
from .names import FILE_KEYS, TYPE_OF_LOG

# A float holds 15 digits; the rest, as in 1.2600000000000002, is noise from its writer's sums.
_PRICES = Context(prec=15, Emin=-30, Emax=15, traps=[])


class Row(msgspec.Struct, frozen=True):
    log: str
    line: int
    fields: dict[str, Any]
    raw: bytes
    offset: int = 0
    # The slot that `output.local` names a file of, where the row states none.
    inferred_slot: str | None = None

    @property
    def type(self) -> str | None:
        return TYPE_OF_LOG.get(self.log) or word(self.fields.get("type"))

    @property
    def time(self) -> datetime | None:
        return time_of(self.fields)

    @property
    def timestamp(self) -> str | None:
        """The time as the store spells it, which sorts as text."""
        return format_time(time) if (time := self.time) else None

    @property
    def slot(self) -> str | None:
        return stated_slot(self.fields) or self.inferred_slot

    @property
    def cost(self) -> Decimal | None:
        """In USD. None is unpriced, which differs from free."""
        return price(stated_cost(self.fields))

    @property
    def local(self) -> str | None:
        """`output.local`, as it was logged."""
        return output_local(self.fields)

    @property
    def json(self) -> bytes:
        """The line as logged, without what surrounds the object."""
        return mended(self.raw)


def word(value: object) -> str | None:
    """A kind, status or type, whatever its case."""
    return value.strip().lower() or None if isinstance(value, str) else None


def text(value: object) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def time_of(fields: Mapping[str, Any]) -> datetime | None:
    return parse_time(fields.get("timestamp") or fields.get("ts"))


def stated_slot(fields: Mapping[str, Any]) -> str | None:
    return text(fields.get("slot")) or _inside(fields.get("input"), "slot")


def stated_endpoint(fields: Mapping[str, Any]) -> str | None:
    """Masked, so that calls which differ only in the key of their address are summed together."""
    endpoint = text(fields.get("endpoint") or fields.get("model"))
    return endpoint and _masked_endpoint(endpoint)


@functools.lru_cache(maxsize=1024)
def _masked_endpoint(endpoint: str) -> str:
    return masked(endpoint, wary=True)


def masked_row(row: Row, secrets: set[str]) -> Row:
    """A row with no credential keeps the very bytes that were logged."""
    if is_surely_clean(row.raw, secrets):
        return row
    fields = masked_entry(row.fields, secrets)
    if fields == row.fields:
        return row
    return msgspec.structs.replace(row, fields=fields, raw=msgspec.json.encode(fields))


def output_local(fields: Mapping[str, Any]) -> str | None:
    return _inside(fields.get("output"), "local")


def named_file(fields: Mapping[str, Any]) -> str | None:
    """The path of the file that an entry is about, as the entry spells it."""
    output = fields.get("output")
    local = output.get("local") if isinstance(output, dict) else None
    paths = (local, fields.get("dest"), *map(fields.get, FILE_KEYS))
    return next((path for path in paths if isinstance(path, str)), None)


def stated_cost(fields: Mapping[str, Any]) -> object:
    cost = fields.get("cost_usd")
    return fields.get("costUsd") if cost is None else cost


def price(value: Any) -> Decimal | None:
    return _price(value) if type(value) in (float, int, str) else None


@functools.lru_cache(maxsize=1024, typed=True)
def _price(value: float | str) -> Decimal | None:
    amount = _PRICES.create_decimal(str(value).strip().removeprefix("$"))
    return amount if amount.is_finite() else None


def _inside(value: object, name: str) -> str | None:
    return text(value.get(name)) if isinstance(value, dict) else None
