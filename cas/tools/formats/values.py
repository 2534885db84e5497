"""Reading the fields of other tools' logs, where a value may have any type or spelling."""

import functools
from collections.abc import Mapping
from decimal import Context, Decimal
from typing import Any, Protocol

from msgspec import Struct

# A float holds 15 digits; the rest, as in 1.2600000000000002, is noise from its writer's sums.
_PRICES = Context(prec=15, Emin=-30, Emax=15, traps=[])
# Wide enough that no sum of prices is ever rounded, whatever the caller's own context is.
EXACT = Context(prec=100)


class LogLine(Protocol):
    @property
    def line(self) -> int: ...
    @property
    def type(self) -> str | None: ...
    @property
    def timestamp(self) -> str | None: ...
    @property
    def fields(self) -> Mapping[str, Any]: ...


class Charge(Struct, frozen=True):
    """One call of the agent that runs a project, as opposed to a generation that it asked for."""

    source: str  # loop or ml-ralph
    time: str | None
    cost_usd: Decimal | None
    failed: bool = False


def word(value: object) -> str | None:
    """A kind, status or type, whatever its case."""
    return value.strip().lower() or None if isinstance(value, str) else None


def text(value: object) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e300 else None


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def price(value: Any) -> Decimal | None:
    return _price(value) if type(value) in (float, int, str) else None


@functools.lru_cache(maxsize=1024, typed=True)
def _price(value: float | str) -> Decimal | None:
    amount = _PRICES.create_decimal(str(value).strip().removeprefix("$"))
    return amount if amount.is_finite() else None
