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
_LONGEST_SUMMARY = 200  # Enough for any first sentence, which is then wrapped and not cut.


class Overview(TyperGroup):
    # Typer keeps the types of these two arguments in a private module.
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
