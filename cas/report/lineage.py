"""What each take was made from, and whether that has been replaced since."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ..logs.catalog import Catalog
from ..logs.takes import Certainty, Line, Mention, Take
from ..model.records import Input

_NAMES_THE_OUTPUT = re.compile(r"out|(out(put)?|de?st)([_-]?(path|file))?", re.IGNORECASE)
# A time, and the line of the log that breaks a tie.
_Moment = tuple[str, int]


class Source(Struct, frozen=True, eq=False):
    """One input of a take. `take` is None where the file is known but its version is not."""

    line: Line | None
    take: Take | None
    digest: str | None
    certainty: Certainty
    via: str  # from, path, url or hash
    overwritten: bool = False  # The take that was used is one that was never stored.

    @property
    def ref(self) -> str:
        if self.take:
            return self.take.ref
        return self.line.series.name if self.line else self.digest or ""


class Lineage:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._by_url: dict[str, list[Mention]] = {}
        for mention in sorted((*catalog.assets, *catalog.calls), key=lambda mention: mention.time):
            if mention.url and mention in catalog.take_of:
                self._by_url.setdefault(mention.url, []).append(mention)
        self._became_current: dict[Line, list[tuple[_Moment, Take | None]]] = {}
        self._current = {line.current.blake3 for line in catalog.lines() if line.current}
        self.sources: dict[Take, list[Source]] = {}
        self.users: dict[Take, list[Take]] = {}
        for take in catalog.takes():
            if sources := self._sources_of(take):
                self.sources[take] = sources
            for source in sources:
                if source.take:
                    self.users.setdefault(source.take, []).append(take)
        self.stale = self._stale()

    def is_replaced(self, source: Source, user: Take) -> bool:
        """An edit of a slot's own earlier take replaces it on purpose, so that does not count."""
        line = source.line
        if line is None or line is user.line:
            return False
        if source.digest is None:
            return source.overwritten
        # Any name that still has the bytes will do, as after a tracked file was moved.
        if source.via == "hash" or line.current is None:
            return source.digest not in self._current
        return line.current.blake3 != source.digest

    def ancestors(self, takes: list[Take]) -> Iterator[tuple[Take, Source]]:
        """Each (output, input) pair that led to these takes, once, nearest first."""
        queue, seen = list(takes), set(takes)
        for take in queue:
            for source in self.sources.get(take, ()):
                yield take, source
                if source.take and source.take not in seen:
                    seen.add(source.take)
                    queue.append(source.take)

    def inputs_of(self, mention: Mention) -> Iterator[Source]:
        """The stored files that a call's input names."""
        for key, value in _input_texts(mention):
            # Ralphy's timeline lists its clips as `segments: [{slot}]`.
            if key.endswith(".slot") and (line := self.catalog.line_named(value, mention.time)):
                yield self._current_at(line, _moment(mention))
            elif source := self._mentioned(value, mention):
                yield source

    def _stale(self) -> set[Take]:
        queue = [
            take
            for take, sources in self.sources.items()
            if any(self.is_replaced(source, take) for source in sources)
        ]
        stale = set(queue)
        for take in queue:
            fresh = [user for user in self.users.get(take, ()) if user not in stale]
            stale.update(fresh)
            queue += fresh
        return stale

    def _sources_of(self, take: Take) -> list[Source]:
        found = [self._declared(given, take.recorded) for given in take.version.inputs]
        for mention in take.calls:
            found += self.inputs_of(mention)
        distinct: dict[object, Source] = {}
        for source in found:
            if source.take is not take:
                distinct.setdefault(source.take or source.line or source.digest, source)
        return list(distinct.values())

    def _declared(self, given: Input, time: str) -> Source:
        catalog, name = self.catalog, given.name or ""
        for line in (catalog.slots.get(catalog.renames.name(name, time)), catalog.files.get(name)):
            take = line.by_number.get(given.version or 0) if line else None
            if take and take.version.blake3 == given.blake3:
                return _source(take, "recorded", "from")
        return self._by_hash(given.blake3, "recorded")

    def _by_hash(self, digest: str, certainty: Certainty) -> Source:
        if holders := self.catalog.holders.get(digest):
            return _source(holders[0], certainty, "hash")
        return Source(None, None, digest, certainty, "hash")

    def _mentioned(self, text: str, mention: Mention) -> Source | None:
        catalog, certainty = self.catalog, mention.entry.match
        if text in catalog.holders or text in catalog.state.objects:
            return self._by_hash(text, certainty)
        path = catalog.path_of(text, mention.time) if "." in text or "/" in text else None
        if path and (line := catalog.line_at(path)):
            if named := line.by_file.get(path):
                return _source(named, certainty, "path")
            return self._current_at(line, (mention.time, mention.entry.line))
        if makers := self._by_url.get(text):
            # A service may use one address again, so the last maker before the call counts.
            maker = makers[max(bisect_left(makers, _moment(mention), key=_moment) - 1, 0)]
            sure = certainty == maker.entry.match and len(makers) == 1
            return _source(catalog.take_of[maker], certainty if sure else "inferred", "url")
        return None

    def _current_at(self, line: Line, moment: _Moment) -> Source:
        if line not in self._became_current:
            self._became_current[line] = _became_current(line)
        changes = self._became_current[line]
        at = bisect_left(changes, moment, key=lambda change: change[0])
        only = line.takes[0] if len(line.by_digest) == 1 else None
        if take := changes[at - 1][1] if at else only:
            return _source(take, "inferred", "path")
        overwritten = bool(at) and moment <= changes[-1][0]
        return Source(line, None, None, "unknown", "path", overwritten)


def inputs_in_use(catalog: Catalog) -> set[str]:
    """The digests of all that a current or tagged version was made from, at any remove.

    When in doubt, an input counts as in use. A call whose output is not in the store may have
    made the final result. If it is unknown which version of an input was used, all of them count.
    """
    lineage = Lineage(catalog)
    archives: dict[str, list[Take]] = {}
    for line in catalog.slots.values():
        for file, take in line.by_file.items():
            archives.setdefault(posixpath.basename(file), []).append(take)
    inputs: set[str] = set()
    doubted: set[Line] = set()
    queue = list({digest for line in catalog.lines() for digest in line.kept})

    def use(sources: Iterable[Source], calls: Iterable[Mention]) -> None:
        found: set[str] = set()
        for source in sources:
            if source.digest:
                found.add(source.digest)
            elif source.line and source.line not in doubted:
                doubted.add(source.line)
                found.update(source.line.by_digest)
        # A tool that ran in another folder spells a path in its own way, but keeps the .vN name.
        for _, text in (pair for mention in calls for pair in _input_texts(mention)):
            alike = archives.get(text.replace("\\", "/").rpartition("/")[2], ())
            if alike and not catalog.line_at(catalog.path_of(text) or ""):
                found.update(take.version.blake3 for take in alike)
        queue.extend(found - inputs)
        inputs.update(found)

    for mention in catalog.calls:
        made = catalog.take_of.get(mention)
        if not mention.entry.failed and (made is None or made.line.current is None):
            use(lineage.inputs_of(mention), [mention])
    for digest in queue:
        for take in catalog.holders.get(digest, ()):
            use(lineage.sources.get(take, ()), take.calls)
    return inputs


def _input_texts(mention: Mention) -> Iterator[tuple[str, str]]:
    for key, value in mention.settings.items():
        if isinstance(value, str) and not _NAMES_THE_OUTPUT.fullmatch(key):
            yield key, value


def _source(take: Take, certainty: Certainty, via: str) -> Source:
    return Source(take.line, take, take.version.blake3, certainty, via)


def _moment(mention: Mention) -> _Moment:
    return mention.time, mention.entry.line


def _became_current(line: Line) -> list[tuple[_Moment, Take | None]]:
    """When each take became current. None stands for a logged take that matches no version."""
    changes: list[tuple[_Moment, Take | None]] = [
        ((take.time, calls[0].entry.line) if (calls := take.calls) else (take.since, 0), take)
        for take in line.takes
    ]
    changes += (((time, 0), take) for time, take in line.returns)
    changes += ((_moment(c), None) for c in line.unmatched if c.entry.type == "generation")
    return sorted(changes, key=lambda change: change[0])
