"""The one spelling of time in records and logs, which sorts as text."""

import time
from functools import lru_cache


def timestamp(seconds: float | None = None) -> str:
    """UTC with milliseconds and Z; now, unless seconds since the epoch are given."""
    whole, milliseconds = divmod(int((time.time() if seconds is None else seconds) * 1000), 1000)
    return f"{_to_the_second(whole)}.{milliseconds:03d}Z"


@lru_cache(maxsize=64)  # The files of a batch were mostly written within a few seconds.
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
