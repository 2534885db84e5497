"""Costs of calls that have been matched to takes."""

from collections.abc import Callable, Iterable

from ..logs.catalog import Catalog
from ..logs.claims import Claim
from .cost import OUTCOMES, Cost, CostGroup, summed


def outcome(catalog: Catalog, claim: Claim) -> str:
    if claim.entry.failed:
        return "failed"
    take = catalog.take_of.get(claim)
    return "unmatched" if take is None else "kept" if take.kept else "rejected"


def spend(catalog: Catalog, calls: Iterable[Claim], by: str) -> Cost:
    """By kind, endpoint, slot or outcome. A group's `inferred` is the part that is not certain."""
    keys: dict[str, Callable[[Claim], tuple[str | None, str | None]]] = {
        "kind": lambda claim: (claim.entry.kind, None),
        "endpoint": lambda claim: (claim.entry.endpoint, None),
        "slot": lambda claim: (claim.entry.slot, claim.inferred_slot),
        "outcome": lambda claim: (
            key := outcome(catalog, claim),
            key if claim.entry.match == "inferred" else None,
        ),
    }
    groups: dict[str | None, CostGroup] = {k: CostGroup(k) for k in OUTCOMES if by == "outcome"}
    parts: dict[str, CostGroup] = {}
    for claim in calls:
        name, part = keys[by](claim)
        if name not in groups:
            groups[name] = CostGroup(name)
        groups[name].count(claim.entry.cost_usd, claim.entry.failed)
        if part:
            if part not in parts:
                parts[part] = CostGroup(part)
                groups[name].inferred.append(parts[part])
            parts[part].count(claim.entry.cost_usd, claim.entry.failed)
    return summed(groups.values(), by, catalog.reader)
