"""The audit as Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator

from .audit import Audit
from .outline import Table, outline
from .wording import moment, one_line

# An underscore inside a word is no markup. The last two would make a bare address a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(audit: Audit) -> str:
    period = f", of what happened since {moment(audit.since)}" if audit.since else ""
    blocks = [
        f"# Audit of {_escaped(one_line(audit.project))}",
        f"Made {moment(audit.time)}{period}.",
    ]
    for section in outline(audit):
        blocks += [f"## {section.title}", *map(_escaped, section.text)]
        for table in section.tables:
            blocks += _blocks(table)
    return "\n\n".join(blocks) + "\n"


def _blocks(table: Table) -> Iterator[str]:
    if table.title:
        yield f"### {table.title}"
    rule = ["---:" if figure else "---" for figure in table.figures]
    rows = (_row(map(_escaped, row)) for row in table.rows)
    yield "\n".join([_row(table.header), _row(rule), *rows])
    if table.more:
        yield table.more


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)
