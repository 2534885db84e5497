"""What every group of verbs stands on."""

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ..model.errors import Rejected, failure, is_out_of_memory, out_of_memory
from ..store.handle import Store
from ..store.linked import owner_of
from ..store.streams import hold_standard_descriptors

if TYPE_CHECKING:
    from ..remote.fallback import Fallback

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def verb(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keep a public method's errors in the one family."""

    @functools.wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            hold_standard_descriptors()
            return method(*args, **kwargs)
        except OSError as error:
            raise failure(error) from error
        except UnicodeEncodeError as error:
            raise Rejected(f"{error.object!a} is not valid UTF-8") from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise out_of_memory() from error

    return guarded


def texts(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[str]:
    """One path or several, as a list of strings."""
    several = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in several]


class Verbs:
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        lock_timeout_s: float | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.root = Path(owner_of(os.path.realpath(root)))
        self._store = Store(str(self.root), warn, lock_timeout_s)
        self._store.elsewhere = lambda digest: self._fallback.copies(digest)
        self._store.histories = lambda: self._fallback.histories()

    @functools.cached_property
    def _fallback(self) -> "Fallback":
        from ..remote.fallback import Fallback

        return Fallback(self._store)
