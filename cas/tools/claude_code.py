"""Claude Code calls the hooks that its settings name, before and after an agent uses a tool."""

from __future__ import annotations

from . import Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


PERSONAL = ".claude/settings.local.json"
SHARED = ".claude/settings.json"
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_WRITING_TOOLS = "Bash|Write|Edit|MultiEdit|NotebookEdit|mcp__.*"
# A hook that is killed while it copies a large file would start again at every call.
_TIMEOUT_S = 300


class ClaudeCode(Tool):
    name = "claude-code"
    secret_files = (PERSONAL, ".mcp.json")


TOOL = ClaudeCode()


def paths_in(event: dict[str, Any]) -> list[object]:
    """Where the agent is and where it writes, according to the event that a hook is given."""
    given = event.get("tool_input")
    written = (
        (given.get("file_path"), given.get("notebook_path")) if isinstance(given, dict) else ()
    )
    return [event.get("cwd"), *written]


def mistake_in(settings: dict[str, Any]) -> str | None:
    """Why hooks cannot be added to these settings, if they cannot."""
    events = settings.get("hooks", {})
    if not isinstance(events, dict):
        return "hooks is not an object"
    wrong = (event for event in _EVENTS if not isinstance(events.get(event, []), list))
    return next((f"hooks.{event} is not a list" for event in wrong), None)


def add_hook(settings: dict[str, Any], command: str, is_ours: Callable[[str], object]) -> None:
    """Have the command run around each call that can write. An earlier command is replaced."""
    for event in _EVENTS:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        present = [hook for group in groups for hook in _our_hooks(group, is_ours)]
        for hook in present:
            hook["command"] = command
        if not present:
            hook = {"type": "command", "command": command, "timeout": _TIMEOUT_S}
            groups.append({"matcher": _WRITING_TOOLS, "hooks": [hook]})


def remove_hook(settings: dict[str, Any], is_ours: Callable[[str], object]) -> None:
    """Remove our hooks, and the lists and objects that are empty only because of that."""
    events = settings.get("hooks", {})
    for event, groups in list(events.items()):
        for group in list(groups) if isinstance(groups, list) else ():
            if ours := _our_hooks(group, is_ours):
                group["hooks"] = [hook for hook in group["hooks"] if hook not in ours]
                if not group["hooks"]:
                    groups.remove(group)
                if not groups:
                    del events[event]
                if not events:
                    del settings["hooks"]


def _our_hooks(group: object, is_ours: Callable[[str], object]) -> list[dict[str, Any]]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    listed = hooks if isinstance(hooks, list) else []
    return [hook for hook in listed if isinstance(hook, dict) and is_ours(str(hook.get("command")))]
