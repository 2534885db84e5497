"""Who may read a stored copy: no one who could not read its source."""

import os


class Privacy:
    def __init__(self, root: str) -> None:
        self._root = root + "/"
        self._group = os.getegid()
        self._masks: dict[str, int] = {}

    def mode_for(self, path: str, status: os.stat_result) -> int:
        """The file's permissions, less those that its folders deny."""
        return self._for_our_group(status) & self._mask(path.rpartition("/")[0]) | 0o400

    def _for_our_group(self, status: os.stat_result) -> int:
        mode = status.st_mode & 0o777
        # The copy will belong to our group, whose members may be strangers to the source.
        return mode if status.st_gid == self._group else mode & (0o707 | (mode & 0o7) << 3)

    def _mask(self, folder: str) -> int:
        mask = self._masks.get(folder)
        if mask is None:
            mask, above = 0o777, os.path.realpath(folder or "/")
            # The folders above the project guard the store as well.
            while not self._root.startswith(above.rstrip("/") + "/"):
                mode = self._for_our_group(os.stat(above))
                mask &= 0o700 | (0o070 if mode & 0o010 else 0) | (0o007 if mode & 0o001 else 0)
                above = os.path.dirname(above)
            self._masks[folder] = mask
        return mask
