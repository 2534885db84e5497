"""The list of commands in `ralph-cas --help`, grouped by what they are for."""

from typing import Any

from typer.core import TyperGroup

_SECTIONS = {
    "Start here": ("hooks", "run", "history", "undo", "put"),
    "Keep a project's files": ("adopt", "status", "snapshot", "watch", "track", "restore"),
    "Work with versions": ("ls", "show", "get", "diff", "find", "promote", "tag", "mv", "rm"),
    "Check and mend": ("verify", "repair", "audit", "redact"),
    "Logs and costs": ("log", "timeline", "cost"),
    "Disk": ("du", "purge", "projects"),
    "Copies elsewhere": ("remote", "push", "pull", "clone"),
}
# What users of other tools type, and the command that they are looking for.
_MEANT = {
    "init": "adopt",
    "commit": "snapshot",
    "checkpoint": "snapshot",
    "checkout": "restore",
    "list": "ls",
    **dict.fromkeys(("revert", "rewind", "rollback", "reset"), "undo"),
}
_LONGEST_SUMMARY = 200  # Enough for any first sentence, which is then wrapped and not cut.


class Overview(TyperGroup):
    # Typer keeps the types of these methods' arguments in a private module.
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args and args[0] in _MEANT and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. Did you mean '{_MEANT[args[0]]}'?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        unlisted = {name: command for name, command in self.commands.items() if not command.hidden}
        width = max(map(len, unlisted))
        for title, names in (*_SECTIONS.items(), ("Other commands", tuple(unlisted))):
            rows = [
                (name.ljust(width), unlisted.pop(name).get_short_help_str(_LONGEST_SUMMARY))
                for name in names
                if name in unlisted
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
