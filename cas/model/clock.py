"""The one spelling of time in records and logs, which sorts as text."""

import time


def timestamp(seconds: float | None = None) -> str:
    """UTC with milliseconds and Z; now, unless seconds since the epoch are given."""
    whole, milliseconds = divmod(int((time.time() if seconds is None else seconds) * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(whole))}.{milliseconds:03d}Z"
