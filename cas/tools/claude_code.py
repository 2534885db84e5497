"""Claude Code calls the hooks that its settings name, around each turn and each tool call."""

from __future__ import annotations

import os

from . import Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


PERSONAL = ".claude/settings.local.json"
SHARED = ".claude/settings.json"
PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
PROMPT, BEFORE_CALL, STOP = "UserPromptSubmit", "PreToolUse", "Stop"
AFTER_CALL = ("PostToolUse", "PostToolUseFailure")
FILE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_WRITING_TOOLS = "|".join(("Bash", "PowerShell", "Monitor", *FILE_TOOLS, "mcp__.*"))
_WRITING_TOOLS_IN_0_1 = "Bash|Write|Edit|MultiEdit|NotebookEdit|mcp__.*"
# The events that the hook follows. Those of a turn take no matcher.
_EVENTS = {**dict.fromkeys((BEFORE_CALL, *AFTER_CALL), _WRITING_TOOLS), PROMPT: None, STOP: None}
# A hook that is killed while it copies a large file would start again at every call.
_TIMEOUT_S = 300
_LONGEST_NAME = 128


class ClaudeCode(Tool):
    name = "claude-code"
    secret_files = (PERSONAL, ".mcp.json")


TOOL = ClaudeCode()


def user_settings() -> str:
    """The settings file that holds for all of this user's projects."""
    folder = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
    return os.path.abspath(os.path.expanduser(f"{folder}/settings.json"))


class Event:
    """What a hook is told on standard input. Whatever is absent or makes no sense is empty."""

    def __init__(self, given: object) -> None:
        fields = given if isinstance(given, dict) else {}
        inputs = found if isinstance(found := fields.get("tool_input"), dict) else {}
        name, tool = _text(fields, "hook_event_name"), _text(fields, "tool_name")
        self.name = name if name in _EVENTS else ""
        self.is_after_call = name in AFTER_CALL
        self.session = _text(fields, "session_id")
        self.call = _text(fields, "tool_use_id")
        # The tool's name goes into the project's history, so it must be no more than a name.
        is_name = len(tool) <= _LONGEST_NAME and tool.replace("-", "_").isidentifier()
        self.tool = tool if is_name else "tool"
        self.words = _text(fields, "prompt") or _text(inputs, "command")
        self.folder = _path(fields, "cwd")
        self.file = _path(inputs, "file_path") or _path(inputs, "notebook_path")
        # A command that runs for too long is moved to the background unasked.
        response = fields.get("tool_response")
        was_moved = isinstance(response, dict) and response.get("backgroundTaskId")
        self.is_in_background = bool(
            tool == "Monitor" or inputs.get("run_in_background") or was_moved
        )

    def reply(self, for_user: str, for_agent: str) -> dict[str, object]:
        """The output, with exit code 0, that reaches them both and decides nothing."""
        reply: dict[str, object] = {"systemMessage": for_user} if for_user else {}
        # An agent that has finished can only be reached by making it go on.
        if self.name != STOP:
            context = {"hookEventName": self.name, "additionalContext": for_agent}
            reply["hookSpecificOutput"] = context
        return reply


def _text(fields: dict[str, object], key: str) -> str:
    return value if isinstance(value := fields.get(key), str) else ""


def _path(fields: dict[str, object], key: str) -> str:
    return text if (text := _text(fields, key)).isprintable() else ""


def mistake_in(settings: dict[str, Any]) -> str | None:
    """Why hooks cannot be added to these settings, if they cannot."""
    events = settings.get("hooks", {})
    if not isinstance(events, dict):
        return "hooks is not an object"
    wrong = (event for event in _EVENTS if not isinstance(events.get(event, []), list))
    return next((f"hooks.{event} is not a list" for event in wrong), None)


def add_hook(settings: dict[str, Any], command: str, is_ours: Callable[[str], object]) -> None:
    """Have the command run around each turn, and each call that can write.

    An earlier installation is brought up to date, but a matcher that the user wrote is kept.
    """
    for event, matcher in _EVENTS.items():
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        for group in list(groups):
            if _our_hooks(group, is_ours) and group.get("matcher") == _WRITING_TOOLS_IN_0_1:
                _take_out(groups, group, is_ours)
        present = [hook for group in groups for hook in _our_hooks(group, is_ours)]
        for hook in present:
            hook["command"] = command
        if not present:
            hook = {"type": "command", "command": command, "timeout": _TIMEOUT_S}
            groups.append(({"matcher": matcher} if matcher else {}) | {"hooks": [hook]})


def remove_hook(settings: dict[str, Any], is_ours: Callable[[str], object]) -> None:
    """Remove our hooks, and the lists and objects that are empty only because of that."""
    events = settings.get("hooks", {})
    for event, groups in list(events.items()):
        for group in list(groups) if isinstance(groups, list) else ():
            if _our_hooks(group, is_ours):
                _take_out(groups, group, is_ours)
                if not groups:
                    del events[event]
                if not events:
                    del settings["hooks"]


def our_commands(settings: dict[str, Any], is_ours: Callable[[str], object]) -> list[str | None]:
    """Our command for each event that the hook follows, or None where the settings lack it."""
    found = (
        [hook["command"] for group in groups for hook in _our_hooks(group, is_ours)]
        for groups in (settings.get("hooks", {}).get(event, []) for event in _EVENTS)
    )
    return [commands[0] if commands else None for commands in found]


def _take_out(groups: list[Any], group: dict[str, Any], is_ours: Callable[[str], object]) -> None:
    ours = _our_hooks(group, is_ours)
    group["hooks"] = [hook for hook in group["hooks"] if hook not in ours]
    if not group["hooks"]:
        groups.remove(group)


def _our_hooks(group: object, is_ours: Callable[[str], object]) -> list[dict[str, Any]]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    listed = hooks if isinstance(hooks, list) else []
    return [hook for hook in listed if isinstance(hook, dict) and is_ours(str(hook.get("command")))]
