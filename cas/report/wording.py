"""Figures and findings in the words that every report uses for them."""

from collections.abc import Iterator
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


def group_name(cost: Cost, group: CostGroup) -> str:
    return group.key or f"(no {cost.by})"


def cost_rows(cost: Cost, indent: str) -> Iterator[tuple[str, str, int, int, int]]:
    """Name, USD, calls, unpriced and errors: of each group, its inferred parts, and the total."""

    def row(name: str, figures: Cost | CostGroup) -> tuple[str, str, int, int, int]:
        return name, sum_of(figures), figures.calls, figures.unpriced, figures.errors

    for group in cost.groups:
        yield row(group_name(cost, group), group)
        for part in group.inferred:
            which = "inferred" if cost.by == "outcome" else f"{part.key} (inferred)"
            yield row(f"{indent}of which {which}", part)
    yield row("total", cost)


def moment(time: str | None) -> str:
    """With milliseconds, so that it selects one version even where a second holds several."""
    return time.replace("T", " ") if time else ""


def one_line(text: object, limit: int = 300) -> str:
    """Anyone's text as one short line that cannot steer a terminal."""
    if text is None:
        return ""
    return printable(shortened(" ".join(str(text)[: limit * 4].split()), limit))
