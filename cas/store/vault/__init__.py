"""The vault: the only code that knows how a digest's bytes are stored.

Content is in one of three forms: a raw file, a file with one encoded entry, or an entry in a pack.
Callers get streams of content and ask for copies of it. They never see where it lies.
"""

from .deposit import Deposit, StagedVault
from .reading import Mismatch, Vault, checked, no_good_copy

__all__ = ["Deposit", "Mismatch", "StagedVault", "Vault", "checked", "no_good_copy"]
