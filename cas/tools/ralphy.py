"""Ralphy makes videos from generated media, with a folder for each project in a workspace."""

from __future__ import annotations

from . import Tool, ToolLog, under

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..model.settings import Rule
    from .formats.field_types import Schemas

_STORE_KEYS = {"version", "project_id", "slots", "cas"}


def _schemas() -> Schemas:
    from .formats import ralphy_schemas

    return ralphy_schemas.ALL


def _log(type: str, name: str, *aliases: str) -> ToolLog:
    return ToolLog(f"logs/{name}.jsonl", name, *aliases, type=type, schemas=_schemas)


class Ralphy(Tool):
    name = "ralphy"
    title = "Ralphy"
    rank = 1
    # In the order in which Ralphy lists entries that have the same time.
    logs = (
        _log("user-prompt", "user-prompts", "prompts"),
        _log("user-asset", "user-assets", "assets"),
        _log("generation", "generations"),
    )
    markers = tuple(log.path for log in logs)
    project_folders = ("workspace/projects", ".ralphy/workspaces/*/projects")
    workspace_files = (".ralphy/ralphy.db",)
    keeps_everything = True

    def rules(self) -> list[Rule]:
        from ..model.settings import Rule

        temporary = ["/render/*.raw.mp4", "raw-frames/", "/logs/views/"]
        users = under("", "BRIEF.md refs/ references/ source/ assets/uploaded/")
        media = under("", "assets/ artifacts/ keyframes/ voiceover/ music/")
        return [
            Rule("ignored", [".composition-props.resolved.json", *temporary]),
            Rule("log", under("/logs", "generations.jsonl user-prompts.jsonl user-assets.jsonl")),
            Rule("tracked", users, "user"),
            Rule("slot", media, media_only=True),
            Rule("tracked", ["/scenario.json"], "shared", required=True),
            Rule("tracked", ["/prompts.json", "/composition-props.json", "/*.md"], "shared"),
            Rule("tracked", ["*"]),
        ]

    def wrote_manifest(self, data: bytes) -> bool:
        import msgspec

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
            or not manifest.keys() <= _STORE_KEYS
            or any(isinstance(entry, dict) and "path" in entry for entry in entries)
        )


TOOL = Ralphy()
