"""Comparing permissions. Only those of the group and of others count."""

READERS = 0o044
READERS_AND_WRITERS = 0o066


def is_wider(mode: int, limit: int) -> bool:
    """Whether `mode` lets someone read whom `limit` does not."""
    return bool(mode & READERS & ~limit)


def narrowed(mode: int, limit: int) -> int:
    """`mode`, less what `limit` denies. Whoever may no longer read may not execute either."""
    lost = mode & READERS_AND_WRITERS & ~limit
    return mode & 0o777 & ~(lost | (lost & READERS) >> 2)
