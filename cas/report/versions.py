"""Finding the version that a report is asked about, and describing it with its inputs."""

import os
from decimal import Decimal
from typing import Any

from msgspec import Struct

from ..logs.masking import masked, without_inline_files
from ..logs.takes import Certainty, Line, Take
from ..model.errors import NotFound, Rejected
from ..model.names import is_digest
from ..model.records import Version
from ..model.refs import Target, holders, label
from ..model.state import Slot, State
from ..reconcile.findings import Finding
from ..reconcile.private import is_private
from ..reconcile.rules import Rules
from ..slots.lookup import find, find_private, project_relative
from ..store import files
from ..store.handle import Store
from .cost import CostGroup
from .lineage import Lineage, Source


class Resolved(Struct, frozen=True):
    blake3: str
    target: Target | None  # What the store knows by that name.
    file: str | None = None  # The file that was hashed.


def resolve(store: Store, state: State, ref: str) -> Resolved:
    """Find a stored version, or hash a file on disk. A slot wins over a file of the same name."""
    places = () if ref in state.slots else (store.as_typed(ref), store.path(ref))
    file = next(filter(os.path.isfile, places), None)
    target = None
    try:
        target = find(store, state, ref)
    except NotFound:
        if find_private(store, ref):
            raise _is_not_shown(ref) from None
        if is_digest(ref.lower()) and holders(state, ref.lower()):  # It was purged.
            target = Target(ref.lower())
        elif os.path.isdir(store.as_typed(ref)):
            raise Rejected(f"{ref} is a folder; `ralph-cas ls` lists what is kept") from None
        elif file is None:
            raise
    except Rejected:  # The name could mean several things, and the file means one.
        if file is None:
            raise
    if file is None:
        assert target
        return Resolved(target.blake3, target)
    inside, config = project_relative(store, os.path.realpath(file)), state.summary.config
    if inside and config and is_private(state, Rules(config.settings), inside):
        raise _is_not_shown(ref)
    if target and (target.series is None or project_relative(store, file) is None):
        target = None  # Another folder's file, which only shares a name with one of ours.
    return Resolved(files.hash_file(file, os.stat(file).st_size), target, file)


def _is_not_shown(ref: str) -> Rejected:
    return Rejected(
        f"{ref} is private, so no report shows it; `ralph-cas history` lists its changes, "
        "and `ralph-cas get` prints a version"
    )


class Link(Struct, frozen=True):
    """`output` was made from `ref`."""

    output: str
    ref: str
    blake3: str | None
    match: Certainty
    via: str
    replaced: bool  # Its slot or file has other content now.
    now: str | None  # The current version there.
    stale: bool  # It was itself made from something that has been replaced.


class VersionView(Struct, frozen=True, kw_only=True):
    ref: str
    name: str
    version: int
    blake3: str
    size: int
    file: str | None
    created: str
    origin: str
    current: bool
    outcome: str  # kept, rejected or copy
    judged: bool  # Since it was made, somebody has promoted a take or tagged a later one.
    copy_of: int | None
    purged: bool
    tags: list[str]
    note: str | None
    meta: dict[str, str]
    # From its log entries, if it has any.
    match: Certainty
    cost_usd: Decimal | None
    model: str | None
    prompt: str | None
    inputs: list[Link]
    stale: bool
    thinned: bool = False  # Its bytes were dropped from this copy, and a remote may have them.
    damage: Finding | None = None  # Only the audit checks for it.


def link(lineage: Lineage, user: Take, source: Source) -> Link:
    line = source.line
    now = label(line.series, line.current) if line and line.current else None
    replaced, stale = lineage.is_replaced(source, user), source.take in lineage.stale
    return Link(
        user.ref, source.ref, source.digest, source.certainty, source.via, replaced, now, stale
    )


def version_view(lineage: Lineage, line: Line, version: Version) -> VersionView:
    take = line.by_number[version.version]
    is_copy = take.version.version != version.version
    current = version is line.current
    calls = [] if is_copy else [mention.entry for mention in take.calls]
    call = calls[-1] if calls else None
    paid = CostGroup(None)
    for each in calls:
        paid.count(each.cost_usd, failed=False)
    series = line.series
    file = line.path if current else None
    if isinstance(series, Slot):
        file = series.file_of(version)
    meta, catalog = version.meta or {}, lineage.catalog
    return VersionView(
        ref=label(series, version),
        name=series.name,
        version=version.version,
        blake3=version.blake3,
        size=version.size,
        file=file,
        created=version.created if is_copy else take.time,
        origin=version.origin,
        current=current,
        outcome="copy" if is_copy else "kept" if take.kept else "rejected",
        judged=any(time >= take.recorded for time, _ in line.returns[-1:])
        or any(number > version.version for number in line.tags),
        copy_of=take.version.version if is_copy else None,
        purged=version.purged,
        thinned=any(catalog.vault.is_thinned(catalog.state, each) for each in version.digests),
        tags=line.tags.get(version.version, []),
        note=version.note or (call.note if call else None),
        meta=without_inline_files(meta),
        match=call.match if call else "unknown",
        cost_usd=paid.total_usd if paid.calls > paid.unpriced else None,
        model=(call and call.model) or meta.get("model"),
        prompt=(call and call.prompt) or meta.get("prompt"),
        inputs=[link(lineage, take, source) for source in lineage.sources.get(take, ())],
        stale=take in lineage.stale,
    )


def settings_of(take: Take) -> dict[str, Any]:
    """How a take was asked for: its model, prompt and settings, without credentials."""
    found: dict[str, Any] = {}
    if calls := take.calls:
        entry = calls[-1].entry
        found = {"model": entry.model, "prompt": entry.prompt} | calls[-1].settings
        if entry.endpoint != entry.model:
            found["endpoint"] = entry.endpoint
    given = {key: value for key, value in found.items() if value is not None}
    settings: dict[str, Any] = without_inline_files((take.version.meta or {}) | given)
    return masked(settings, calls[-1].secrets if calls else (), wary=True)
