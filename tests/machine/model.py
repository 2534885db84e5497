"""What a project should hold, worked out with none of the store's code."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Take:
    content: bytes
    ext: str
    file: str | None = None  # Its .vN name.
    purged: bool = False
    demoted_from: int | None = None


@dataclass
class Slot:
    name: str
    takes: dict[int, Take] = field(default_factory=dict)
    promoted: int | None = None
    tags: dict[str, int] = field(default_factory=dict)
    vacant: bool = False

    @property
    def current(self):
        return self.promoted or max(self.takes)

    @property
    def path(self):
        return f"assets/{self.name}{self.takes[self.current].ext}"

    @property
    def live(self):
        return [number for number, take in self.takes.items() if not take.purged]

    def names(self):
        names = {t.file: t.content for t in self.takes.values() if t.file and not t.purged}
        if self.takes and not self.vacant:
            names[self.path] = self.takes[self.current].content
        return names

    def put(self, content, ext, force=False):
        if self.takes and not force:
            self._archive(self.current)
        self.takes[max(self.takes, default=0) + 1] = Take(content, ext)
        self.promoted, self.vacant = None, False

    def promote(self, number):
        outgoing = self.current
        if number == outgoing:
            return
        if self.takes[outgoing].file is None and not self._was_demoted(outgoing):
            demoted = max(self.takes) + 1
            self.takes[demoted] = replace(self.takes[outgoing], demoted_from=outgoing)
            self._archive(outgoing)
            self._archive(demoted)
        self.promoted = number

    def _was_demoted(self, number):
        return any(self.takes[each].demoted_from == number for each in self.live)

    def _archive(self, number):
        take = self.takes[number]
        file = f"assets/{self.name}.v{number}{take.ext}"
        if take.file is None and file not in self.names():
            self.takes[number] = replace(take, file=file)


@dataclass
class Tracked:
    takes: dict[int, bytes | None] = field(default_factory=dict)  # None once purged.
    deleted: bool = False

    @property
    def live(self):
        return {number: content for number, content in self.takes.items() if content is not None}

    @property
    def current(self):
        return self.takes[max(self.takes)] if self.takes and not self.deleted else None

    def see(self, content):
        if content is not None and content != self.current:
            self.takes[max(self.takes, default=0) + 1] = content
        self.deleted = content is None and bool(self.takes)


@dataclass
class Log:
    sealed: bytes = b""
    reported: list[bytes] = field(default_factory=list)

    def is_intact(self, content):
        return (content or b"").startswith(self.sealed)

    def see(self, content):
        if content and self.is_intact(content):
            self.sealed = content[: content.rfind(b"\n") + 1]
