"""Recognise the tools that work in a folder, and say which of their files to keep."""

import os

import msgspec

from ..model.settings import Rule
from ..store.config import DEFAULT_RULE
from ..store.discovery import ML_RALPH, RALPH_CLAUDE_CODE, RALPHY, RALPHY_LOGS, tools_in
from ..store.layout import MANIFEST

HOLDOUT = "*[Hh][Oo][Ll][Dd][Oo][Uu][Tt]*"
_OWN_MANIFEST_KEYS = {"version", "project_id", "slots", "cas"}


def _under(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


# In order of precedence: Ralphy comes last, since it ends with a catch-all.
_PRESETS = {
    ML_RALPH: [
        Rule(
            "ignored",
            [
                *_under("", "wandb/ mlruns/ data/ outputs/logs/ .ml-ralph/runs/active.json"),
                HOLDOUT,
            ],
        ),
        Rule(
            "log",
            _under("/.ml-ralph", "log.jsonl progress.jsonl learnings.jsonl research.jsonl")
            + _under("/.ml-ralph", "runs/history.jsonl"),
        ),
        Rule("tracked", ["/.ml-ralph/RALPH.md"], "user", required=True),
        Rule("tracked", _under("/.ml-ralph", "config.json eval/"), "user"),
        Rule("tracked", ["/.ml-ralph/prd.json"], "shared", required=True),
        Rule("tracked", ["/.ml-ralph/chat/", "/CLAUDE.md", "/AGENTS.md"], "shared"),
        Rule("tracked", ["/.ml-ralph/kanban.json"], required=True),
        Rule("tracked", [*_under("/.ml-ralph", "incumbent.json evals/"), "/outputs/"]),
    ],
    RALPH_CLAUDE_CODE: [
        Rule("log", ["/.ralph/logs/metrics.jsonl"]),
        Rule(
            "ignored",
            _under(
                "/.ralph", ".* status.json progress.json live.log logs/ docs/generated/ e2b_api_key"
            ),
        ),
        Rule("tracked", ["/.ralph/PROMPT.md", "/.ralphrc"], "user", required=True),
        Rule("tracked", ["/.ralph/specs/"], "user"),
        Rule("tracked", ["/.ralph/fix_plan.md"], "shared", required=True),
        Rule("tracked", ["/.ralph/queue.json"], "shared"),
        Rule("tracked", ["/.ralph/AGENT.md"], required=True),
    ],
    RALPHY: [
        Rule(
            "ignored",
            [
                ".composition-props.resolved.json",
                "/render/*.raw.mp4",
                "raw-frames/",
                "/logs/views/",
            ],
        ),
        Rule("log", RALPHY_LOGS),
        Rule("tracked", _under("", "BRIEF.md refs/ references/ source/ assets/uploaded/"), "user"),
        Rule(
            "slot", _under("", "assets/ artifacts/ keyframes/ voiceover/ music/"), media_only=True
        ),
        Rule("tracked", ["/scenario.json"], "shared", required=True),
        Rule("tracked", ["/prompts.json", "/composition-props.json", "/*.md"], "shared"),
        Rule("tracked", ["*"]),
    ],
}


def detect(root: str) -> list[str]:
    """The tools whose files are in this folder; none for a plain folder of assets."""
    tools = tools_in(root)
    if RALPHY not in tools and os.path.isfile(f"{root}/{MANIFEST}") and _manifest_is_foreign(root):
        return [RALPHY, *tools]
    return tools


def preset_rules(root: str, tools: list[str]) -> list[Rule]:
    """The rules for these tools, first match first. They hold for files that come later, too."""
    rules = [rule for tool, preset in _PRESETS.items() if tool in tools for rule in preset]
    if not tools or (RALPHY not in tools and os.path.isdir(f"{root}/assets")):
        rules.append(DEFAULT_RULE)
    return rules


def _manifest_is_foreign(root: str) -> bool:
    with open(f"{root}/{MANIFEST}", "rb") as file:
        data = file.read()
    try:
        manifest = msgspec.json.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return False  # A damaged manifest does not say who wrote it.
    if not isinstance(manifest, dict):
        return False
    slots = manifest.get("slots")
    entries = slots.values() if isinstance(slots, dict) else ()
    return (
        "cas" not in manifest
        or not manifest.keys() <= _OWN_MANIFEST_KEYS
        or any(isinstance(entry, dict) and "path" in entry for entry in entries)
    )
