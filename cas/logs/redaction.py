"""The names under which the httpx wrapper imports the masker."""

from .masking import redacted, secrets_in

__all__ = ["redacted", "secrets_in"]
