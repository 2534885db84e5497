"""The words in which every report gives amounts, times, versions and scores."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING

from ..model.text import printable, shortened

if TYPE_CHECKING:
    from ..tools.formats.ml_ralph_log import Objective, Score
    from .cost import Cost, CostGroup
    from .versions import Link, VersionView


def dollars(amount: Decimal) -> str:
    """Cents, and every further digit that is not zero."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def price(amount: Decimal | None) -> str:
    return "unpriced" if amount is None else dollars(amount)


def sum_of(figures: Cost | CostGroup) -> str:
    known = figures.calls > figures.unpriced or not figures.calls
    return dollars(figures.total_usd) if known else "unknown"


def usd(figures: Cost | CostGroup) -> str:
    return f"{sum_of(figures)} USD" if figures.calls > figures.unpriced else "an unknown sum"


def group_name(cost: Cost, group: CostGroup) -> str:
    if (cost.by, group.key) == ("outcome", "rejected"):
        return "not chosen"  # The group also holds takes that nobody has judged yet.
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
    """The time keeps its milliseconds, so that it selects one version among several in a second."""
    return time.replace("T", " ") if time else ""


def one_line(text: object, limit: int = 300) -> str:
    """Anyone's text as one short line that cannot steer a terminal."""
    if text is None:
        return ""
    return printable(shortened(" ".join(str(text)[: limit * 4].split()), limit))


def status_words(version: VersionView) -> list[str]:
    words = [f"copy of v{version.copy_of}" if version.copy_of else version.outcome]
    if version.purged and version.outcome == "kept":
        words = ["duplicate"]  # What is kept is another version with its bytes.
    elif version.outcome == "rejected" and not (version.judged or version.purged):
        words = ["earlier"]
    flags = {
        "current": version.current,
        "stale": version.stale,
        "purged": version.purged,
        "thinned": version.thinned,
    }
    return [*words, *(word for word, holds in flags.items() if holds)]


def cost_of(version: VersionView) -> str:
    """Empty for a version with no log entry, and `unpriced` where its entry has no price."""
    return "" if version.match == "unknown" else price(version.cost_usd)


def input_state(link: Link) -> str:
    if link.replaced:
        return f"replaced by {link.now}" if link.now else "since deleted"
    if link.stale:
        return "itself stale"
    if link.now is None or link.blake3 is None:
        return ""
    return "current" if link.now == link.ref else f"now {link.now}"


def objective_words(objective: Objective) -> str:
    better = {"max": "higher is better", "min": "lower is better"}.get(objective.direction or "")
    unknown = f"direction unknown: {one_line(objective.trouble)}"
    return f"{one_line(objective.metric, 60) or 'score'}, {better or unknown}"


SCORE_HEADER = ("Score", "File", "Evaluation", "Time", "Hypothesis")


def score_row(score: Score) -> tuple[str | None, ...]:
    hypotheses = ", ".join(score.hypotheses)
    return score_words(score), scored_file(score), score.eval_id, moment(score.time), hypotheses


def score_words(score: Score) -> str:
    parts = [score.status or "no score"] if score.mean is None else [str(score.mean)]
    if score.std:
        parts[0] += f" ± {score.std}"
    if score.holdout is not None:
        parts.append(f"holdout {score.holdout}")
    verdict = "rejected" if score.rejected else score.promotion
    return ", ".join(filter(None, [*parts, verdict, "by an earlier evaluator" * score.outdated]))


def scored_file(score: Score) -> str:
    return f"{score.ref or score.candidate} ({score.match})"
