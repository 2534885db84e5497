"""The entries that go into one commit with a `put`."""

from collections.abc import Sequence
from typing import Protocol

from ..reconcile.transaction import Transaction
from . import entries
from .append import add
from .entries import Given


class Take(Protocol):
    @property
    def slot(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def blake3(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def file(self) -> str: ...


class PutEntries:
    """Validates when made, so that a rejected entry stores nothing."""

    def __init__(self, generation: Given | None, consent: str | None) -> None:
        self._generation = None
        if generation is not None:
            fields = entries.fields_of("generation", generation)
            self._generation = entries.prepare("generation", {"status": "ok"} | fields)
        self._consent = consent
        if consent is not None:
            entries.consent(consent, "slot")

    def __call__(self, txn: Transaction, takes: Sequence[Take]) -> None:
        lines = []
        if self._consent is not None:
            lines += [entries.consent(self._consent, take.slot) for take in takes]
        if given := self._generation:
            (take,) = takes
            made = {"local": take.file, "bytes": take.size, "blake3": take.blake3}
            output = (given.fields.get("output") or {}) | made
            ours = {"slot": take.slot, "version": take.version, "output": output}
            lines.append(entries.Entry(given.type, given.log, given.fields | ours))
        add(txn, lines)
