"""All that is known of a slot, a tracked file, a version or some bytes."""

from typing import Any

from msgspec import Struct

from ..logs.catalog import Catalog
from ..logs.scores import Scoreboard
from ..logs.takes import Entry, Line
from ..model.errors import NotFound
from ..model.records import Version
from ..model.refs import label
from ..model.state import Rescue, Slot
from ..model.text import printable
from ..store import history
from ..store.handle import Store
from ..tools.formats.ml_ralph_log import Objective, Score
from .lineage import Lineage
from .secrets import without_secrets
from .versions import Link, Resolved, VersionView, link, resolve, settings_of, version_view


class Details(Struct, frozen=True, kw_only=True):
    type: str  # slot, tracked, version or content
    name: str | None
    kind: str | None
    # Every version of a slot or file, or the one that was named, or those with the given bytes.
    versions: list[VersionView]
    # Entries for this slot or file that belong to no version: failed calls and doubtful ones.
    unmatched: list[Entry]
    # The rest is about one content: the file on disk, the named version, else the current one.
    blake3: str
    file: str | None
    refs: list[str]  # Every version with these bytes.
    rescued: Rescue | None
    entries: list[Entry]
    settings: dict[str, Any]
    objective: Objective
    scores: list[Score]
    made_from: list[Link]
    used_by: list[Link]
    stale: bool


def show(store: Store, ref: str) -> Details:
    state = history.read_state(store)
    asked = resolve(store, state, ref)
    catalog = Catalog(store, state)
    lineage = Lineage(catalog)
    digest, target = asked.blake3, asked.target
    line = catalog.line_of(target.series) if target and target.series else None
    takes = catalog.holders.get(digest, [])
    same = [
        (each, version)
        for each in dict.fromkeys(take.line for take in takes)
        for version in each.series.versions
        if version.blake3 == digest
    ]
    if not (line or same or digest in state.objects):
        raise NotFound(f"{ref} is no stored version; its hash is {digest}")
    type_, listed = _listing(asked, line, same)
    if line and target and target.take and target.blake3 == digest and not asked.file:
        takes = [line.by_number[target.take.version]]
    every = line.takes if line and type_ in ("slot", "tracked") and not asked.file else takes
    mentions = [mention for take in takes for mention in take.mentions]
    board = Scoreboard(catalog)
    scored = board.scores
    users = dict.fromkeys(user for take in every for user in lineage.users.get(take, ()))
    used = set(every)
    shown = used.union(each.by_number[version.version] for each, version in listed)
    catalog.finish()
    details = Details(
        type=type_,
        name=line.series.name if line else None,
        kind=line.series.kind if line and isinstance(line.series, Slot) else None,
        versions=[version_view(lineage, *pair) for pair in listed],
        unmatched=_unmatched(catalog, line) if line and type_ in ("slot", "tracked") else [],
        blake3=digest,
        file=printable(ref) if asked.file else None,
        refs=[label(each.series, version) for each, version in same],
        rescued=state.rescued.get(digest),
        entries=[mention.entry for mention in mentions if mention not in scored],
        settings=settings_of(takes[0]) if len(takes) == 1 else {},
        objective=board.objective,
        scores=[
            score for mention, score in scored.items() if catalog.take_of.get(mention) in shown
        ],
        made_from=[link(lineage, *pair) for pair in lineage.ancestors(takes)],
        used_by=[
            link(lineage, user, source)
            for user in users
            for source in lineage.sources[user]
            if source.take in used
        ],
        stale=any(take in lineage.stale for take in takes),
    )
    return without_secrets(store.root, details)


def _listing(
    asked: Resolved, line: Line | None, same: list[tuple[Line, Version]]
) -> tuple[str, list[tuple[Line, Version]]]:
    target = asked.target
    if line and target and not target.exact:
        type_ = "slot" if isinstance(line.series, Slot) else "tracked"
        return type_, [(line, version) for version in line.series.versions]
    if line and target and target.take and target.blake3 == asked.blake3:
        return "version", [(line, target.take)]
    return "content", same


def _unmatched(catalog: Catalog, line: Line) -> list[Entry]:
    failed = (c for c in catalog.calls if c.entry.failed and catalog.line_for(c) is line)
    mentions = sorted((*line.unmatched, *failed), key=lambda mention: mention.time)
    return [mention.entry for mention in mentions]
