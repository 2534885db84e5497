"""Telling a page that `audit` wrote from a user's own file."""

from ..store import files

SIGNATURE = b"<!doctype html><!-- ralph-cas audit -->"


def is_audit_page(location: str) -> bool:
    """`location` is a regular file."""
    return files.read_at(location, 0, len(SIGNATURE)) == SIGNATURE
