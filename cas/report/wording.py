"""Figures and findings in the words that every report uses for them."""

from decimal import Decimal

from ..model.text import printable, shortened
from .cost import Cost, CostGroup


def dollars(amount: Decimal) -> str:
    """Cents, and every further digit that is not zero."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def price(amount: Decimal | None) -> str:
    return "unpriced" if amount is None else dollars(amount)


def sum_of(figures: Cost | CostGroup) -> str:
    known = figures.calls > figures.unpriced or not figures.calls
    return dollars(figures.total_usd) if known else "unknown"


def inferred_part(cost: Cost, part: CostGroup) -> str:
    return "of which inferred" if cost.by == "outcome" else f"of which {part.key} (inferred)"


def moment(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}Z" if time else ""


def one_line(text: object, limit: int = 300) -> str:
    """Anyone's text as one short line that cannot steer a terminal."""
    if text is None:
        return ""
    return printable(shortened(" ".join(str(text)[: limit * 4].split()), limit))
