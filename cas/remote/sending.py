"""Uploading content as the vault stores it, or else from whichever local copy matches its hash."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from ..encoding.blocks import Undecodable
from ..encoding.entry import MAX_DEPTH
from ..model.errors import Damaged
from ..model.state import State
from ..store.files import Chunks, Tick
from ..store.handle import Progress
from ..store.vault import Mismatch, Vault, checked
from . import content
from .backend import Backend, Source, write_whole
from .content import Inventory, Member
from .transfers import Transfer, run_all


class NoGoodCopy(Damaged):
    """Content that history names cannot be sent."""


class Sender:
    """Only the `shared` digests are sent, and no other is named as a base."""

    def __init__(
        self, root: str, state: State, backend: Backend, inventory: Inventory, shared: list[str]
    ) -> None:
        self._vault = Vault.of(root)
        self._state = state
        self._backend = backend
        self._inventory = inventory
        self._shared = dict.fromkeys(shared)
        self._sizes = content.known_sizes(state)
        self._sent: dict[str, int] = {}  # Sizes as stored, by digest.

    def send(self, damaged: Iterable[str], progress: Progress | None) -> tuple[int, int]:
        """Upload what the remote lacks. Returns how many objects that was, and their bytes.

        Each of the `damaged` packs is written again as it was, if all of it is here in that form.
        """
        inventory, sizes = self._inventory, self._sizes
        packs = {key: inventory.files[key] for key in damaged if content.is_pack(key)}
        packs = {key: pack for key, pack in packs.items() if all(map(self._is_here, pack))}
        lacking = self._shared.keys() - inventory.depths(sizes).keys()
        for key, pack in packs.items():
            inventory.add(key, pack)
        members = self._plan() if lacking else []
        small = (each for each in members if sizes[each.digest] < content.LOOSE_FROM_BYTES)
        transfers: list[Transfer] = [
            (partial(self._send_pack, pack), sum(each.size for each in pack))
            for pack in (*packs.values(), *content.into_packs(small, sizes))
        ]
        transfers += [
            (partial(self._send_loose, each), each.size)
            for each in members
            if sizes[each.digest] >= content.LOOSE_FROM_BYTES
        ]
        run_all(transfers, progress)
        sent = [size for digest, size in self._sent.items() if digest in lacking]
        return len(sent), sum(sent)

    def _plan(self) -> list[Member]:
        """Choose the form in which to send each content that the remote cannot give.

        A delta is sent only if its base will be readable there, within the limit on depth. So no
        delta is ever built on itself by way of others.
        """
        depths = self._inventory.depths(self._sizes)
        forms = {d: self._stored_form(d) for d in self._shared if d not in depths}

        def local_depth(digest: str) -> int:
            depth, base = 0, forms[digest].base
            while base and base in forms and depth <= MAX_DEPTH:
                depth, base = depth + 1, forms[base].base
            return depth

        def depth_on(base: str | None) -> int:
            return depths.get(base, MAX_DEPTH) + 1 if base else 0

        planned = []
        for digest in sorted(forms, key=local_depth):
            # A delta may be there already, and lack only a base that is about to be sent.
            there = (depth_on(p.base) for p in self._inventory.find(digest, self._sizes[digest]))
            if (depth := min(there, default=MAX_DEPTH + 1)) > MAX_DEPTH:
                form = forms[digest]
                if form.base and (form.base not in self._shared or depth_on(form.base) > MAX_DEPTH):
                    form = Member(digest, self._sizes[digest], "")
                planned.append(form)
                depth = depth_on(form.base)
            depths[digest] = depth
        return planned

    def _stored_form(self, digest: str) -> Member:
        entry = self._vault.entry_of(digest) if self._state.summary.format > 1 else None
        return Member.of(entry.header) if entry else Member(digest, self._sizes[digest])

    def _is_here(self, member: Member) -> bool:
        if member.digest not in self._shared:
            return False
        if member.base is None:
            return member.size == self._sizes[member.digest]
        return self._stored_form(member.digest) == member and self._vault.is_sound(member.digest)

    def _send_loose(self, wanted: Member, tick: Tick) -> None:
        mode = self._vault.readers(wanted.digest)

        def write(member: Member, source: Source) -> None:
            self._backend.write(content.loose_key(member), source, member.size, mode, tick)

        self._use_a_good_copy(wanted, write)

    def _send_pack(self, wanted: list[Member], tick: Tick) -> None:
        members, parts, readers = [], [], 0o444

        def add(member: Member, source: Source) -> None:
            parts.append(b"".join(map(bytes, source())))
            members.append(member)

        for each in wanted:
            self._use_a_good_copy(each, add)
            readers &= self._vault.readers(each.digest)
        key, index = content.pack_index(members)
        write_whole(self._backend, key, b"".join([index, *parts]), readers)
        tick(sum(each.size for each in wanted))

    def _use_a_good_copy(self, wanted: Member, use: Callable[[Member, Source], None]) -> None:
        """In the wanted form if the vault has that, and otherwise in one that needs no base."""
        digest = wanted.digest
        for offer in self._offers(wanted):
            with suppress(Mismatch):
                member, source = offer()
                use(member, source)
                self._sent[digest] = member.size
                return
        raise NoGoodCopy(
            f"no good copy of {content.name_of(self._state, digest)} is left, so no history "
            "was pushed; `ralph-cas verify` names the way out"
        )

    def _offers(self, wanted: Member) -> Iterator[Callable[[], tuple[Member, Source]]]:
        digest, is_raw = wanted.digest, wanted.base is None
        entry = None if is_raw else self._vault.entry_of(digest)
        if entry and Member.of(entry.header) == wanted and self._vault.is_sound(digest):
            yield lambda: (wanted, partial(_or_mismatch, entry.stored))
        is_large = wanted.size >= content.LOOSE_FROM_BYTES
        for read in self._vault.copies(self._state, digest, object_first=is_large):
            yield partial(_raw, read, wanted) if is_raw else partial(_encoded_alone, read, digest)


def _or_mismatch(read: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """A vault file may be damaged, or be replaced by a purge, while it is being read."""
    try:
        yield from read()
    except (Undecodable, FileNotFoundError):
        raise Mismatch from None


def _raw(read: Callable[[], Chunks], member: Member) -> tuple[Member, Source]:
    return member, lambda: checked(read(), member.digest)


def _encoded_alone(read: Callable[[], Chunks], digest: str) -> tuple[Member, Source]:
    """An entry with no base. Its header comes first, and is known only once all is encoded.

    So the content is encoded twice, which needs no temporary file.
    """
    from ..encoding.encoder import Encoder

    def payload(encoder: Encoder) -> Iterator[bytes]:
        return encoder.payload(map(bytes, checked(read(), digest)))

    deque(payload(first := Encoder()), maxlen=0)

    def source() -> Iterator[bytes]:
        yield first.header.to_bytes()
        yield from payload(again := Encoder())
        if again.header != first.header:
            raise Mismatch

    return Member.of(first.header), source
