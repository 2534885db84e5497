"""ralph-claude-code runs an agent in a loop until the tasks of its plan are ticked."""

from __future__ import annotations

from . import Tool, ToolLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..model.settings import Rule


class RalphClaudeCode(Tool):
    name = "ralph-claude-code"
    rank = 3
    markers = (".ralphrc", ".ralph/PROMPT.md")
    logs = (ToolLog(".ralph/logs/metrics.jsonl", "metrics", type="loop"),)
    secret_prefixes = (".ralphrc", "e2b_api_key")
    settings_file = ".ralphrc"
    status_files = (".ralph/status.json", ".ralph/progress.json", ".ralph/live.log")
    task_file = "fix_plan.md"

    def rules(self) -> list[Rule]:
        from ..model.settings import Rule

        return [
            Rule("log", ["/.ralph/logs/metrics.jsonl"]),
            Rule("ignored", [f"/{path}" for path in self.status_files]),
            Rule("tracked", ["/.ralph/PROMPT.md", "/.ralphrc"], "user", required=True),
            Rule("tracked", ["/.ralph/specs/"], "user"),
            Rule("tracked", ["/.ralph/fix_plan.md"], "shared", required=True),
            Rule("tracked", ["/.ralph/queue.json"], "shared"),
            Rule("tracked", ["/.ralph/AGENT.md"], required=True),
        ]

    def dropped_tasks(self, texts: Sequence[str], settings: str) -> list[str]:
        from .formats import fix_plan

        return fix_plan.dropped_tasks(texts, fix_plan.optional_sections(settings))


TOOL = RalphClaudeCode()
