"""A store as the layers above pass it around. It holds no state, so threads can share one."""

import os
from collections.abc import Callable, Iterator

from ..model.errors import Rejected
from ..model.steps import Cause
from .layout import Layout

Progress = Callable[[int, int], None]
_TIMEOUT_VARIABLE = "RALPH_CAS_LOCK_TIMEOUT"


class Store:
    def __init__(
        self, root: str, warn: Callable[[str], None], lock_timeout_s: float | None = None
    ) -> None:
        self.root = root
        # Where references start. It is fixed, since any thread may call os.chdir at any time.
        try:
            self._opened_in = os.getcwd()
        except FileNotFoundError:  # The current folder has been deleted.
            self._opened_in = root
        self.layout = Layout(root)
        self.warn = warn
        self.cause: Cause | None = None  # Of the changes that a snapshot finds.
        self._lock_timeout_s = lock_timeout_s
        # Other places that may hold a digest's bytes, tried when no local copy is good.
        self.elsewhere: Callable[[str], Iterator[Iterator[bytes]]] = lambda digest: iter(())
        # Other copies of the journal, tried when a record is damaged in both local ones.
        self.histories: Callable[[], Iterator[bytes]] = lambda: iter(())

    def path(self, relative: str) -> str:
        return f"{self.root}/{relative}"

    def as_typed(self, text: str) -> str:
        """The absolute path of a reference, from the folder that was current at opening."""
        return os.path.join(self._opened_in, text)

    @property
    def lock_timeout_s(self) -> float:
        if self._lock_timeout_s is not None:
            return self._lock_timeout_s
        try:
            return float(os.environ.get(_TIMEOUT_VARIABLE, 60))
        except ValueError:
            raise Rejected(f"{_TIMEOUT_VARIABLE} must be a number of seconds") from None
