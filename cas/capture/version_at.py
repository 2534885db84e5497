"""Which version of a slot or a tracked file a time stands for."""

from ..logs.takes import Change, Line, Past
from ..model.errors import Rejected


def version_at(line: Line, past: Past, first: str, last: str, *, is_alone: bool) -> int | None:
    """The version that is printed with a time from `first` to `last`, else the one current then.

    None means that the file was absent. One millisecond can belong to several versions, as when
    they were recorded together. That is refused if the file `is_alone` in what was asked for;
    among several files the time means a state of the project, so the last version counts.
    """
    series = line.series
    changes = past.changes.get((type(series), series.name), [])
    shown = [c for c in changes if any(first <= time <= last for time in _shown(line, past, c))]
    # `ls --json` and the manifest give a file's own date, which several takes may share.
    dated = {version.version for version in series.versions if first <= version.created <= last}
    created = [c for c in changes if c.version in dated and not c.is_promotion]
    recorded = [change for change in changes if first <= past.times[change.commit] <= last]
    if first == last and (exact := shown or created or recorded):
        versions = [version for c in exact if c.version and (version := series.find(c.version))]
        if is_alone and len({version.blake3 for version in versions}) > 1:
            numbers = ", ".join(f"v{number}" for number in sorted({v.version for v in versions}))
            raise Rejected(f"{numbers} of {series.name} share that time; give --at one of them")
        return exact[-1].version
    printed = {*shown, *created, *recorded}
    candidates = printed or {c for c in changes if _since(line, past, c, changes[0]) <= last}
    return next((change.version for change in reversed(changes) if change in candidates), None)


def _shown(line: Line, past: Past, change: Change) -> list[str]:
    """The times that `show` and the log give for a change."""
    version = line.series.find(change.version) if change.version else None
    if version is None or change.is_promotion:
        return [past.times[change.commit]]
    take = line.by_number[version.version]
    if take.version.version != version.version:
        return [version.created]
    return [take.time, *filter(None, (mention.entry.time for mention in take.calls))]


def _since(line: Line, past: Past, change: Change, first: Change) -> str:
    """The time from which a change held. A file's first change holds only from its recording."""
    take = line.by_number.get(change.version or 0)
    if take and take.commit == change.commit != first.commit and not change.is_promotion:
        return take.since
    return past.ordered_times[change.commit]
