"""Regular expressions that cost nothing to import, since most commands use few of them."""

import re
from typing import Any, AnyStr, cast


class _Deferred:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        """Python asks only once for each method, since it then finds it on the object."""
        setattr(self, name, found := getattr(re.compile(self.pattern, self._flags), name))
        return found


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compiled at first use. Call its methods: the functions of `re` do not accept it."""
    return cast("re.Pattern[AnyStr]", _Deferred(pattern, flags))
