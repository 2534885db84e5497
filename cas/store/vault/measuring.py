"""The disk that the states of tracked files take, measured without looking each one up."""

import os

from ...model.state import State
from .. import files
from .packs import SUFFIX
from .reading import Vault


def bytes_of_states(vault: Vault, state: State) -> int:
    """Packs count whole, with their indexes. The little else that is in them is then taken off."""

    def is_a_state(digest: str) -> bool:
        return (blob := state.objects.get(digest)) is not None and blob.is_a_state

    used = 0
    for folder in vault.folders():
        for name in next(os.walk(folder), ("", [], []))[2]:
            is_pack = name.endswith(SUFFIX)
            counts = is_pack or is_a_state(folder[-2:] + name)
            if counts and (status := files.status_of(f"{folder}/{name}")):
                used += status.st_size if is_pack else status.st_blocks * files.BLOCK_BYTES
    seals = (digest for log in state.summary.logs.values() for _, digest in log.long_seals)
    others = (digest for digest in {*state.rescued, *seals} if not is_a_state(digest))
    return used - sum(vault.bytes_on_disk(d) for d in others if vault.name_of(d).endswith(SUFFIX))
