"""Short descriptions of versions, links and scores, shared by `show` and `audit`."""

from .research import Score
from .views import Link, VersionView
from .wording import moment, price


def standing(version: VersionView) -> list[str]:
    words = [f"copy of v{version.copy_of}" if version.copy_of else version.outcome]
    if version.purged and version.outcome == "kept":
        words = ["duplicate"]  # What is kept is another version with its bytes.
    flags = {"current": version.current, "stale": version.stale, "purged": version.purged}
    return [*words, *(word for word, holds in flags.items() if holds)]


def cost_of(version: VersionView) -> str:
    """Nothing for a version with no entry, which differs from an entry with no price."""
    return "" if version.match == "unknown" else price(version.cost_usd)


def input_state(link: Link) -> str:
    if link.replaced:
        return f"replaced by {link.now}" if link.now else "since deleted"
    if link.stale:
        return "itself stale"
    if link.now is None or link.blake3 is None:
        return ""
    return "current" if link.now == link.ref else f"now {link.now}"


def score_row(score: Score) -> tuple[str | None, ...]:
    """Time, evaluation, file, score and hypotheses."""
    hypotheses = ", ".join(score.hypotheses)
    return moment(score.time), score.eval_id, scored_file(score), _result(score), hypotheses


def _result(score: Score) -> str:
    parts = [score.status or "no score"] if score.mean is None else [str(score.mean)]
    if score.std:
        parts[0] += f" ± {score.std}"
    if score.holdout is not None:
        parts.append(f"holdout {score.holdout}")
    return ", ".join([*parts, *filter(None, [score.promotion])])


def scored_file(score: Score) -> str:
    return f"{score.ref or score.candidate} ({score.match})"
