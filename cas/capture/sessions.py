"""What the hook remembers of an agent's session from one call to the next.

Each fact is a small file in the user's data folder, where no command in the project deletes it.
They only explain steps and prevent repetition, so failing to keep one stops nothing. The idle hook
loads this module, which therefore imports almost nothing.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..store import disk, home

CALL, BACKGROUND, PROMPT, SAID = "call", "background", "prompt", "said"
# A session that was killed never ends its calls. Few real calls take longer than this.
_LONGEST_CALL_S = 600
_FORGOTTEN_AFTER_S = 7 * 24 * 3600


class Session:
    """One session of an agent, in one project."""

    def __init__(self, root: str, name: str = "") -> None:
        data = home.data_folder()
        self._folder = f"{data}/calls" if data else ""
        self._project = f"{checksum(root)}-"
        self._own = f"{self._project}{checksum(name)}-"

    def note(self, kind: str, text: str, call: str = "") -> None:
        with suppress(OSError):
            path = self._writable(self._name(kind, call))
            disk.replace(path, [text.encode()], 0o600, durable=False)

    @contextmanager
    def one_hook_at_a_time(self) -> Iterator[None]:
        """Hooks run side by side, and two would copy the same files and say the same things."""
        with ExitStack() as stack:
            with suppress(OSError):
                descriptor = disk.open_to_append(self._writable(f"{self._project}lock"))
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def forget(self, kind: str, call: str = "") -> None:
        self._remove(self._name(kind, call))

    def recall(self, kind: str, within_s: float = _FORGOTTEN_AFTER_S) -> str | None:
        return self._read(self._name(kind), within_s)

    def open_calls(self, but: str | None = None, within_s: float = _LONGEST_CALL_S) -> list[str]:
        """The tools of the calls that have begun and not ended, in any session of the project."""
        skipped = None if but is None else self._name(CALL, but)
        names = (n for n in self._names(self._project) if f"-{CALL}-" in n and n != skipped)
        return sorted({tool for name in names if (tool := self._read(name, within_s))})

    def end_turn(self) -> None:
        """A call that was refused or interrupted has no hook after it, and is over by now."""
        for name in self._names(""):
            is_old = self._read(name, _FORGOTTEN_AFTER_S) is None
            if is_old or name.startswith(f"{self._own}{CALL}-"):
                self._remove(name)

    def _name(self, kind: str, call: str = "") -> str:
        return f"{self._own}{kind}-{checksum(call)}"

    def _names(self, start: str) -> list[str]:
        with suppress(OSError):
            return [name for name in os.listdir(self._folder) if name.startswith(start)]
        return []

    def _writable(self, name: str) -> str:
        if not self._folder:
            raise FileNotFoundError("there is no data folder")
        if not os.path.isdir(self._folder):
            disk.make_private(self._folder)
        return f"{self._folder}/{name}"

    def _read(self, name: str, within_s: float) -> str | None:
        with suppress(OSError), open(f"{self._folder}/{name}", "rb") as file:
            if time.time() - os.fstat(file.fileno()).st_mtime < within_s:
                return file.read().decode(errors="replace")
        return None

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            if self._folder:
                disk.remove(f"{self._folder}/{name}")


def checksum(text: str) -> str:
    return f"{zlib.crc32(ascii(text).encode()):08x}"
