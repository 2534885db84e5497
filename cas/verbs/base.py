"""What every group of verbs stands on."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from ..model.errors import Rejected, failure
from ..store.handle import Store

if TYPE_CHECKING:
    from ..remote.fallback import Fallback

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def verb(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keep a public method's errors in the one family."""

    @functools.wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return method(*args, **kwargs)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise failure(error) from error
        except UnicodeEncodeError as error:
            raise Rejected(f"{error.object!a} is not valid UTF-8") from error

    return guarded


class Verbs:
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        lock_timeout_s: float | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.root = Path(os.path.realpath(root))
        self._store = Store(str(self.root), warn, lock_timeout_s)
        self._store.elsewhere = lambda digest: self._fallback.copies(digest)

    @functools.cached_property
    def _fallback(self) -> "Fallback":
        from ..remote.fallback import Fallback

        return Fallback(self._store)
