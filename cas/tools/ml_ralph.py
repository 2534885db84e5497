"""ml-ralph has an agent run machine-learning experiments, and scores them on holdout data."""

from __future__ import annotations

from . import Tool, ToolLog, any_case, under

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..model.settings import Rule
    from .formats.field_types import Schemas


def _schemas() -> Schemas:
    from .formats import ml_ralph_schemas

    return ml_ralph_schemas.ALL


class MlRalph(Tool):
    name = "ml-ralph"
    rank = 2
    markers = (".ml-ralph/",)
    logs = (
        ToolLog(
            ".ml-ralph/log.jsonl",
            "ml-ralph",
            schemas=_schemas,
            file_key="candidate",
            made_by="ml-ralph init",
        ),
    )
    held_out = "holdout"

    def rules(self) -> list[Rule]:
        from ..model.settings import Rule

        ignored = under("", "wandb/ mlruns/ outputs/logs/ .ml-ralph/runs/active.json")
        logs = "log.jsonl progress.jsonl learnings.jsonl research.jsonl runs/history.jsonl"
        results = "incumbent.json evals/ reports/ budget/"
        return [
            Rule("ignored", [*ignored, any_case(self.held_out)]),
            Rule("log", under("/.ml-ralph", logs)),
            Rule("tracked", ["/.ml-ralph/RALPH.md"], "user", required=True),
            Rule("tracked", under("/.ml-ralph", "config.json eval/"), "user"),
            Rule("tracked", ["/.ml-ralph/prd.json"], "shared", required=True),
            Rule(
                "tracked",
                [*under("/.ml-ralph", "chat/ conclusions.md"), "/CLAUDE.md", "/AGENTS.md"],
                "shared",
            ),
            Rule("tracked", ["/.ml-ralph/kanban.json"], required=True),
            Rule("tracked", [*under("/.ml-ralph", results), "/outputs/"]),
        ]


TOOL = MlRalph()
