"""What an ml-ralph log says of scores and hypotheses."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ..logs.catalog import Catalog
from ..logs.reading import Row, text, word
from ..logs.takes import Certainty, Mention


class Score(Struct):
    eval_id: str | None
    time: str | None
    line: int
    status: str | None
    candidate: str | None
    ref: str | None
    match: Certainty
    mean: float | None
    std: float | None
    holdout: float | None = None
    promotion: str | None = None
    hypotheses: list[str] = []


class Experiment(Struct, frozen=True):
    time: str | None
    name: str | None
    metrics: dict[str, float]
    observations: str | None
    score: Score | None


class Decision(Struct, frozen=True):
    time: str | None
    action: str | None
    reason: str | None


class Hypothesis(Struct):
    id: str
    claim: str | None = None
    expected: str | None = None
    experiments: list[Experiment] = []
    decisions: list[Decision] = []


def scores(catalog: Catalog) -> dict[Mention, Score]:
    """One for each evaluation, with what later lines add to it."""
    mentions = {mention.entry.line: mention for mention in catalog.evals}
    found: dict[Mention, Score] = {}
    by_id: dict[str | None, Score] = {}
    for row in catalog.research:
        get = row.fields.get
        eval_id = text(get("eval_id") or get("candidate_eval_id"))
        if mention := mentions.get(row.line):
            entry = mention.entry
            found[mention] = by_id[eval_id] = Score(
                eval_id=eval_id,
                time=entry.time,
                line=row.line,
                status=word(get("status")),
                candidate=entry.file or text(get("candidate")),
                ref=entry.ref,
                match=entry.match,
                mean=_number(get("mean")),
                std=_number(get("std")),
            )
        elif eval_id and (score := by_id.get(eval_id)):
            if row.type == "run_complete":
                score.holdout = _number(get("holdout_score"))
            elif row.type == "promotion":
                score.promotion = word(get("verdict"))
            elif row.type == "experiment" and (name := text(get("hypothesis_id"))):
                score.hypotheses.append(name)
    return found


def hypotheses(
    rows: list[Row], scored: list[Score], is_recent: Callable[[str | None], bool]
) -> list[Hypothesis]:
    """Those with any recent line, each with its whole story."""
    by_eval = {score.eval_id: score for score in scored if score.eval_id}
    found: dict[str, Hypothesis] = {}
    recent = set()
    for row in rows:
        if row.type not in ("hypothesis", "experiment", "parallel_result", "decision"):
            continue
        get, time = row.fields.get, row.timestamp
        name = text(get("id" if row.type == "hypothesis" else "hypothesis_id")) or "(no id)"
        story = found.setdefault(name, Hypothesis(name))
        if is_recent(time):
            recent.add(name)
        if row.type == "hypothesis":
            delta = _number(get("expected_delta"))
            story.claim = text(get("claim") or get("hypothesis"))
            story.expected = text(get("expected")) if delta is None else f"{delta:+}"
        elif row.type == "decision":
            story.decisions.append(Decision(time, word(get("action")), text(get("reason"))))
        else:
            given = metrics if isinstance(metrics := get("metrics"), dict) else {}
            numbers = {key: value for key, value in given.items() if _number(value) is not None}
            score = by_eval.get(text(get("eval_id")) or "")
            title = text(get("name") or get("branch"))
            story.experiments.append(
                Experiment(time, title, numbers, text(get("observations")), score)
            )
    return [story for name, story in found.items() if name in recent]


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) else None
