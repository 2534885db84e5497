"""The names under which the httpx wrapper imports the masker."""

from .masking import secrets_in

# The call masks its entry when it ends, and needs the body's credentials to find them in an error.
from .masking import without_inline_files as redacted

__all__ = ["redacted", "secrets_in"]
