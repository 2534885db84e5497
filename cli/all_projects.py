"""--all: a row for each project below a folder, and a total."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from cas.model.text import human_size

from .options import chosen_folder, problems_found
from .output import print_json, print_table, warn

if TYPE_CHECKING:
    from cas.project import Project

_Result = TypeVar("_Result")
All = Annotated[bool, typer.Option("--all", help="Do this in every project below the folder.")]


def report_all(
    where: str | None,
    as_json: bool,
    action: Callable[["Project"], _Result],
    figures: Mapping[str, Callable[[_Result], Any]],
    is_ok: Callable[[_Result], bool] = lambda _: True,
) -> None:
    """`figures` are the numbers that add up, by the name of their column."""
    from cas.workspace import each_project

    outcomes = each_project(chosen_folder(where) or ".", action, warn)
    results = [each.result for each in outcomes if each.result is not None]
    total = {name: sum(map(figure, results)) for name, figure in figures.items()}
    ok = len(results) == len(outcomes) and all(map(is_ok, results))
    if as_json:
        print_json({"ok": ok, "projects": outcomes, "total": total})
    else:
        rows = [
            [each.project, *[""] * len(figures), each.error]
            if each.result is None
            else [
                each.project,
                *(_cell(name, figure(each.result)) for name, figure in figures.items()),
                "ok" if is_ok(each.result) else "FAILED",
            ]
            for each in outcomes
        ]
        rows.append(["total", *map(_cell, total, total.values()), "ok" if ok else "FAILED"])
        titles = (name.removesuffix("_bytes").replace("_", " ").upper() for name in figures)
        print_table(["PROJECT", *titles, "STATUS"], rows)
    if not ok:
        raise problems_found()


def _cell(name: str, value: Any) -> str:
    if name.endswith("_bytes"):
        return human_size(value)
    if name.endswith("_usd"):
        from cas.report.wording import dollars

        return dollars(value)
    return f"{value:,}"
