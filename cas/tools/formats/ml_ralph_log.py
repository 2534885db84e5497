"""What an ml-ralph project says of its metric, its scores, its hypotheses and its spend."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

import msgspec
from msgspec import Struct

from .values import EXACT, Charge, LogLine, number, price, table, text, word

CONTRACT = ".ml-ralph/eval/contract.json"
SCORE_TYPE = "eval"
_LONGEST_CONTRACT_BYTES = 1 << 20


class Objective(Struct, frozen=True):
    metric: str | None = None
    direction: str | None = None  # max or min
    baseline: float | None = None
    trouble: str | None = None  # Why there is no direction.


class Score(Struct):
    eval_id: str | None
    time: str | None
    line: int
    status: str | None
    candidate: str | None
    mean: float | None
    std: float | None
    ref: str | None = None  # The version that was scored.
    match: str = "unknown"
    holdout: float | None = None
    promotion: str | None = None
    hypotheses: list[str] = []
    rejected: bool = False  # The runner turned it down, as it does for a leak or for overfitting.
    outdated: bool = False  # The evaluator or its contract has changed since.
    best: bool = False  # Among the scores of its file.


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


def objective(root: str) -> Objective:
    """What is missing or unreadable in the contract is None."""
    if not os.path.isfile(path := f"{root}/{CONTRACT}"):
        return Objective(trouble=f"there is no file {CONTRACT}")
    try:
        with open(path, "rb") as file:
            data = file.read(_LONGEST_CONTRACT_BYTES + 1)
        if len(data) > _LONGEST_CONTRACT_BYTES:
            return Objective(trouble=f"{CONTRACT} is larger than 1 MiB")
        get = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=dict).get
    except OSError as error:
        return Objective(trouble=f"{CONTRACT} cannot be read: {error.strerror}")
    except (ValueError, RecursionError) as error:
        return Objective(trouble=f"{CONTRACT} is invalid: {error}")
    direction = word(get("direction"))
    is_known = direction in ("max", "min")
    return Objective(
        text(get("primary_metric")),
        direction if is_known else None,
        number(get("baseline_score")),
        None if is_known else f'"direction" in {CONTRACT} must be "max" or "min"',
    )


def scores(rows: Iterable[LogLine]) -> list[Score]:
    """One for each evaluation, with what later lines add to it."""
    found: list[Score] = []
    by_id: dict[str | None, Score] = {}
    relocked_at = 0
    for row in rows:
        get = row.fields.get
        eval_id = text(get("eval_id") or get("candidate_eval_id"))
        if row.type == SCORE_TYPE:
            by_id[eval_id] = Score(
                eval_id=eval_id,
                time=row.timestamp,
                line=row.line,
                status=word(get("status")),
                candidate=text(get("candidate")),
                mean=number(get("mean")),
                std=number(get("std")),
            )
            found.append(by_id[eval_id])
        elif row.type == "contract_relocked":
            relocked_at = row.line
        elif eval_id and (score := by_id.get(eval_id)):
            if row.type == "run_complete":
                score.holdout, score.rejected = number(get("holdout_score")), False
            elif row.type == "promotion":
                score.promotion = word(get("verdict"))
                score.rejected = score.promotion == "rejected"
            elif row.type in ("overfitting", "completion_rejected"):
                score.rejected = True
            elif row.type == "experiment" and (name := text(get("hypothesis_id"))):
                score.hypotheses.append(name)
    for score in found:
        score.outdated = score.line < relocked_at
    return found


def ranked(scored: Iterable[Score], goal: Objective) -> list[Score]:
    """The scores that can be compared, best first, and none where the direction is unknown.

    Those that were rejected or are outdated come after all others. Of equals, the first wins.
    """
    sign = -1 if goal.direction == "max" else 1
    valid = (s for s in scored if goal.direction and s.mean is not None and s.status != "failed")
    return sorted(valid, key=lambda s: (s.rejected, s.outdated, sign * (s.mean or 0)))


def hypotheses(
    rows: Iterable[LogLine], scored: list[Score], is_recent: Callable[[str | None], bool]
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
            delta = number(get("expected_delta"))
            story.claim = text(get("claim") or get("hypothesis"))
            story.expected = text(get("expected")) if delta is None else f"{delta:+}"
        elif row.type == "decision":
            story.decisions.append(Decision(time, word(get("action")), text(get("reason"))))
        else:
            numbers = {k: v for k, v in table(get("metrics")).items() if number(v) is not None}
            score = by_eval.get(text(get("eval_id")) or "")
            title = text(get("name") or get("branch"))
            story.experiments.append(
                Experiment(time, title, numbers, text(get("observations")), score)
            )
    return [story for name, story in found.items() if name in recent]


def charges(rows: Iterable[LogLine]) -> Iterator[Charge]:
    """A line's `cost_usd` is one call's price, and `usd_spent` is the running total of a run.

    The next running total includes the calls that were priced before it, so only the rest of its
    rise is a new charge.
    """
    totals: dict[str | None, Decimal] = {}
    counted = nothing = Decimal(0)
    for row in rows:
        get = row.fields.get
        if (total := price(get("usd_spent"))) is not None:
            before = totals.get(run := text(get("run_id")), nothing)
            if total > before:
                rest = EXACT.subtract(EXACT.subtract(total, before), counted)
                totals[run], counted = total, nothing
                if rest > 0:
                    yield Charge("ml-ralph", row.timestamp, rest)
        elif (cost := price(get("cost_usd"))) is not None:
            counted = EXACT.add(counted, cost)
            yield Charge("ml-ralph", row.timestamp, cost)
        elif row.type == "budget_warning":  # The agent ended without saying what it had cost.
            yield Charge("ml-ralph", row.timestamp, None)
