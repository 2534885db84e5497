"""What erasing content will cost in disk, as far as that is known without encoding anything."""

from collections.abc import Collection, Mapping

from ...model.state import State
from .reading import Vault


def orphans(state: State, bases: Mapping[str, str | None], erased: Collection[str]) -> list[str]:
    """The content that stays and is built on erased content, oldest first."""
    found = [digest for digest, base in bases.items() if digest not in erased and base in erased]
    takes = (take for kept in state.files.values() for take in kept.versions) if found else ()
    ages = {take.blake3: (take.created, take.version) for take in takes}
    return sorted(found, key=lambda digest: ages.get(digest, ("", 0)))


def growth_from_erasing(vault: Vault, state: State, erased: Collection[str]) -> int:
    """About how much the deltas that stay will grow, once the content under them is gone.

    A delta that is encoded afresh must also carry what the deltas that it skips carried. It never
    takes more than its whole content would, at the rate at which its chain's start compressed.
    """
    entries = ((digest, vault.entry_of(digest)) for digest in (vault.digests() if erased else ()))
    bases = {digest: entry.header.base for digest, entry in entries if entry}
    heirs: dict[str, set[str]] = {}  # For an erased start, the chain of what takes its place.
    growth = 0
    for digest in orphans(state, bases, erased):
        chain, base = [digest], bases[digest]
        while base and base not in chain:
            chain.append(base)
            base = bases.get(base)
        start = chain[-1]
        stays = next((at for at, each in enumerate(chain) if at and each not in erased), None)
        carried = set(chain[:stays])
        if stays is None:
            # A later one is built on the oldest, which has what their chains share.
            carried -= heirs.get(start, set())
            heirs.setdefault(start, carried)
        rate = vault.bytes_on_disk(start) / (vault.size_of(start) or 1)
        whole = round(rate * (vault.size_of(digest) or 0))
        after = min(sum(map(vault.bytes_on_disk, carried)), whole)
        growth += max(after - vault.bytes_on_disk(digest), 0)
    return growth
