"""The content that stays at home unless the config says otherwise."""

from ..model.state import State
from ..reconcile.rules import Rules
from ..reconcile.secrets import RALPHRC, is_stray_secret, never_captured, secret_entries
from ..store.layout import MANIFEST, STORE


def secret_digests(state: State) -> set[str]:
    """Whatever was ever at .ralphrc, or at another secret's name that no rule names.

    Bytes that a slot or a log was also given are sent.
    """
    if state.summary.config is None:
        return set()
    rules = Rules(state.summary.config.settings)
    digests = {each.blake3 for each in state.rescued.values() if _may_hold_keys(each.path)}
    unnamed: set[str] = set()
    named: set[str] = set()
    for path, tracked in state.files.items():
        if entries := secret_entries(path):
            # Only a pattern that names a secret gives it a rule.
            group = digests if RALPHRC in entries else named if rules.classify(path) else unnamed
            group.update(take.blake3 for take in tracked.versions)
    blobs = ((digest, state.objects.get(digest)) for digest in digests | (unnamed - named))
    return {
        digest for digest, blob in blobs if blob and blob.size and not (blob.slot or blob.sealed)
    }


def is_secret(path: str) -> bool:
    """Whether reports hide the file's content, and a pull leaves it in place."""
    return is_stray_secret(path)


def _may_hold_keys(path: str) -> bool:
    """A pull that brings a file such as .env rescues the local one, which nobody chose to share."""
    return never_captured(path) and path.partition("/")[0] not in (MANIFEST, STORE)
