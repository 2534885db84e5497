"""The content that stays at home unless the config says otherwise."""

from ..model.state import State
from ..reconcile.secrets import never_captured
from ..store.layout import MANIFEST, STORE


def secret_digests(state: State) -> set[str]:
    """Whatever was ever at .ralphrc, unless a slot or a log was given the same bytes."""
    digests = {each.blake3 for each in state.rescued.values() if _may_hold_keys(each.path)}
    for path, tracked in state.files.items():
        if is_secret(path):
            digests.update(take.blake3 for take in tracked.versions)
    blobs = ((digest, state.objects.get(digest)) for digest in digests)
    return {
        digest for digest, blob in blobs if blob and blob.size and not (blob.slot or blob.sealed)
    }


def is_secret(path: str) -> bool:
    # An editor's backup, such as .ralphrc.bak, holds the same keys.
    return path.rpartition("/")[2].lower().startswith(".ralphrc")


def _may_hold_keys(path: str) -> bool:
    """A pull that brings a file such as .env rescues the local one, which nobody chose to share."""
    is_the_stores = path.partition("/")[0] in (MANIFEST, STORE)
    return is_secret(path) or (never_captured(path) and not is_the_stores)
