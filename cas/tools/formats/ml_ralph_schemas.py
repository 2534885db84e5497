"""The events that an ml-ralph agent may log."""

from typing import Annotated, Literal, NotRequired

from .field_types import NOT_EMPTY, Fields, Object, Schemas, Text, TextsOrObject

Metrics = dict[str, float]


class Phase(Fields):
    phase: Literal["UNDERSTAND", "STRATEGIZE", "EXECUTE", "REFLECT"]
    summary: Text


class Thinking(Fields):
    subject: Text
    thoughts: Text
    conclusion: Text


class MentalModel(Fields):
    domain: Text
    belief: Text
    confidence: Literal["high", "medium", "low"]
    evidence: list[Text]


class Research(Fields):
    source: Text
    key_insights: list[Text]
    relevance: Text
    url: NotRequired[Text]
    insight: NotRequired[Text]


class CandidatePath(Fields):
    id: Text
    description: Text
    expected: Text
    learning_value: Text


class PathAnalysis(Fields):
    paths: Annotated[list[CandidatePath], NOT_EMPTY]
    chosen: Text
    rationale: Text


class DataVerified(Fields):
    dataset: Text
    checks: TextsOrObject
    issues: list[Text]
    action: Text


class VerificationAttempt(Fields):
    check: Text
    method: Text
    finding: Text


class ResultVerification(Fields):
    result: Text
    verification_attempts: list[VerificationAttempt]
    conclusion: Text


class SuccessVerified(Fields):
    criteria_met: list[Text]
    verification_checks: list[Text]
    attempts_to_break: list[Text]
    conclusion: NotRequired[Text]


class Hypothesis(Fields):
    id: Text
    claim: Text
    expected_delta: float
    rubrics: Annotated[list[Text], NOT_EMPTY]
    kill_criterion: Text
    rationale: NotRequired[Text]


class Experiment(Fields):
    hypothesis_id: Text
    metrics: Metrics
    observations: Text
    name: NotRequired[Text]
    eval_id: NotRequired[Text]
    wandb_run_id: NotRequired[Text]
    wandb_url: NotRequired[Text]
    config: NotRequired[Object]
    surprises: NotRequired[Text]


class Learning(Fields):
    insight: Text
    source: Text


class Decision(Fields):
    hypothesis_id: Text
    action: Literal["keep", "reject", "iterate", "pivot"]
    reason: Text
    next_step: NotRequired[Text]


class StrategicRetreat(Fields):
    trigger: Text
    action: Text
    focus: Text


class PrdUpdated(Fields):
    field: Text
    change: Text
    reason: Text


class KanbanUpdated(Fields):
    changes: Text
    reason: Text


class ConclusionsChanged(Fields):
    reason: Literal["contradiction", "new_category", "flipped_recommendation", "refinement"]
    summary: Text


class Status(Fields):
    status: Literal["running", "paused", "complete", "blocked"]
    reason: Text


class BlockedStatus(Status):
    approaches_tried: list[Text]
    user_decision_needed: NotRequired[Text]


class ParallelStart(Fields):
    team: Text
    hypotheses: Annotated[list[Text], NOT_EMPTY]
    reason: Text


class ParallelResult(Fields):
    hypothesis_id: Text
    agent: Text
    metrics: Metrics
    branch: Text


class ParallelSynthesis(Fields):
    winner: Text
    reason: Text
    merged_branch: Text


class Attack(Fields):
    question: Text
    answer: Text
    addressed: bool


class DevilsAdvocate(Fields):
    conclusion: Text
    attacks: list[Attack]
    survived: bool
    next_action: Text


class ValidationAttempt(Fields):
    method: Text
    result: Text


class LimitationClaim(Fields):
    claim: Text
    devils_advocate_id: Text
    validation_attempts: list[ValidationAttempt]
    confidence: Text
    user_approved: bool


SCHEMAS: dict[str, type] = {
    "phase": Phase,
    "thinking": Thinking,
    "mental_model": MentalModel,
    "research": Research,
    "path_analysis": PathAnalysis,
    "data_verified": DataVerified,
    "result_verification": ResultVerification,
    "success_verified": SuccessVerified,
    "hypothesis": Hypothesis,
    "experiment": Experiment,
    "learning": Learning,
    "decision": Decision,
    "strategic_retreat": StrategicRetreat,
    "prd_updated": PrdUpdated,
    "kanban_updated": KanbanUpdated,
    "conclusions_changed": ConclusionsChanged,
    "status": Status,
    "parallel_start": ParallelStart,
    "parallel_result": ParallelResult,
    "parallel_synthesis": ParallelSynthesis,
    "devils_advocate": DevilsAdvocate,
    "limitation_claim": LimitationClaim,
}
RUNNER_TYPES = (
    "contract_relocked",
    "eval",
    "promotion",
    "overfitting",
    "run_complete",
    "completion_rejected",
    "completion_blocked",
    "holdout_access",
    "verifier_verdict",
)
ALL = Schemas(
    SCHEMAS,
    {"status": ("status", "blocked", BlockedStatus)},
    {
        name: f"expected an agent's event; only ml-ralph's runner writes {name}"
        for name in RUNNER_TYPES
    },
)
