"""Real bytes on disk: blocks in use, each inode counted once."""

import os
from collections.abc import Iterable

from . import files
from .vault import Vault


class Meter:
    """Each method returns only what no earlier call has counted."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._counted: set[tuple[int, int]] = set()
        self._stored: set[str] = set()
        self.vault = Vault.of(root)

    def of(self, paths: Iterable[str]) -> int:
        """Files, by their paths from the project's root."""
        total = 0
        for path in paths:
            status = files.status_of(os.path.join(self._root, path))
            if status and (inode := (status.st_dev, status.st_ino)) not in self._counted:
                self._counted.add(inode)
                total += status.st_blocks * files.BLOCK_BYTES
        return total

    def of_stored(self, digests: Iterable[str]) -> int:
        """The vault's copies."""
        new = set(digests) - self._stored
        self._stored |= new
        return sum(map(self.vault.bytes_on_disk, new))

    def of_tree(self, top: str) -> int:
        """The files below a folder, except those that hold the vault's content."""
        content = set(self.vault.folders())
        walk = (entry for entry in os.walk(top) if entry[0] not in content)
        return self.of(f"{folder}/{name}" for folder, _, names in walk for name in names)

    def of_vault_files(self) -> int:
        """The files that hold the vault's content, with the packs' indexes and spare room."""
        folders = self.vault.folders()
        return self.of(f"{top}/{name}" for top in folders for name in next(os.walk(top))[2])
