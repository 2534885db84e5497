"""Looking for a secret that one copy has redacted in the work that another did meanwhile.

Nothing records the secret. It is read from records that the redaction has not reached yet, and is
kept only in memory. That gives pieces of it at best, and a piece such as the first line of a key
file is also in harmless text. So what is found is only named, and is left for `redact`.
"""

import io

from ..model import free_text, redactions
from ..model.chain import body_of, hash_of
from ..model.errors import Rejected
from ..model.records import Redacted
from ..model.secret import Secret, can_be_secret
from ..model.state import State
from ..model.text import first_few
from ..reconcile.manifest_file import ManifestFile
from ..slots.secret_search import Search
from ..store.layout import MANIFEST

_MOST_NAMED = 10


def check_own_work(root: str, ours: bytes, arriving: list[Redacted], remote: str) -> None:
    """Refuse a pull if the secret is also where the arriving redactions do not reach.

    The records that are about to be overwritten still show the secret, so this is the last
    moment at which it can be looked for. Purging local work is left to its owner's word.
    """
    if (secret := _overwritten_by(arriving, ours)) is None:
        return
    search = Search(root, secret)
    found = search.traces(redactions.applied(ours, arriving))
    covered = {digest for each in arriving for digest in each.erased}
    places = [f"the journal's record {head[:12]}" for head in found.masks]
    places += (f"the stored file {digest[:16]}" for digest in sorted(found.erased - covered))
    places += (path for path in found.state.summary.logs if search.is_unsealed(found, path))
    manifest = ManifestFile(root, found.state)
    if not manifest.own_head and secret.is_in(manifest.data):
        places.append(MANIFEST)
    if places:
        raise _refusal(remote, places[0])


def notes_on_joined_work(
    root: str, joined: bytes, unsent: list[Redacted], theirs: bytes
) -> list[str]:
    """Where the remote's work holds a secret that was redacted here. `theirs` is as it is there."""
    secret = _overwritten_by(unsent, theirs)
    found = Search(root, secret).traces(joined).removable if secret else []
    places = first_few([each.where for each in found], _MOST_NAMED)
    return [f"the remote's work has brought the secret back: {places}"] if found else []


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


def _overwritten_by(recorded: list[Redacted], journal: bytes) -> Secret | None:
    """What these redactions overwrite in a journal that they have not been applied to."""
    texts = set()
    for line in io.BytesIO(journal):
        for mask in filter(None, (each.records.get(hash_of(line)) for each in recorded)):
            runs = (body_of(line)[start:end] for start, end in free_text.pairs(mask.edges))
            texts |= {run.decode(errors="replace") for run in runs}
    usable = list(filter(can_be_secret, texts))
    return Secret(*usable) if usable else None
