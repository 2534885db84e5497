"""Keeping this copy's own work from bringing back a secret that another copy has redacted."""

import io
from collections.abc import Iterator
from contextlib import suppress

from ..model import free_text, redactions
from ..model.chain import body_of, hash_of
from ..model.errors import Rejected
from ..model.records import Redacted
from ..model.secret import Secret
from ..model.state import State
from ..reconcile.manifest_file import ManifestFile
from ..slots.secret_search import Search
from ..store.layout import MANIFEST


def check_own_work(root: str, ours: bytes, arriving: list[Redacted], remote: str) -> None:
    """Refuse a pull if the secret is also where the arriving redactions do not reach.

    The records that are about to be overwritten still show the secret, so this is the last
    moment at which it can be looked for. Purging local work is left to its owner's word.
    """
    masked = redactions.applied(ours, arriving)
    covered = {digest for each in arriving for digest in each.erased}
    for secret in _secrets_in(ours, arriving):
        search = Search(root, secret)
        found = search.traces(masked)
        places = [f"the journal's record {head[:12]}" for head in found.masks]
        places += (f"the stored file {digest[:16]}" for digest in sorted(found.erased - covered))
        places += (path for path in found.state.summary.logs if search.is_unsealed(found, path))
        manifest = ManifestFile(root, found.state)
        if not manifest.own_head and secret.is_in(manifest.data):
            places.append(MANIFEST)
        if places:
            raise _refusal(remote, places[0])


def check_not_revived(erased: set[str], ours: State, joined: State, remote: str) -> None:
    """Refuse a join that would keep content which the remote's redactions have erased.

    Promoting or tagging a take, or promoting another over it, gives its bytes a new use here.
    """
    if kept := sorted(d for d in erased if d in joined.objects and d in ours.objects):
        raise _refusal(remote, f"the stored file {kept[0][:16]}")


def _refusal(remote: str, place: str) -> Rejected:
    return Rejected(
        f"a secret was redacted on {remote}, and work of this copy holds it too ({place}), "
        "so nothing was changed; run `ralph-cas redact --yes` here with the same secret, "
        "and then `ralph-cas pull --join`"
    )


def _secrets_in(journal: bytes, arriving: list[Redacted]) -> Iterator[Secret]:
    texts = set()
    for line in io.BytesIO(journal):
        for mask in filter(None, (each.records.get(hash_of(line)) for each in arriving)):
            texts |= {body_of(line)[start:end] for start, end in free_text.pairs(mask.edges)}
    for text in sorted(texts):
        with suppress(Rejected):  # It is too short to look for, or is overwritten already.
            yield Secret(text.decode(errors="replace"))
