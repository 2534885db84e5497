"""verify's whole answer: the store's findings, and notes on the logs and the hook."""

import os
from collections.abc import Iterator

from ..capture.hook_setup import hook_state
from ..model.errors import Rejected
from ..model.state import State
from ..reconcile.findings import Fault, Finding, Verdict
from ..reconcile.verify import Inspection, verify
from ..store.handle import Progress, Store
from ..tools.claude_code import PERSONAL

_KEY_FIX = "revoke the key, and remove it with `ralph-cas redact`; until then a push refuses it"


def verdict(
    store: Store,
    *,
    quick: bool = False,
    strict: bool = False,
    against: str | None = None,
    manifest_only: bool = False,
    progress: Progress | None = None,
) -> Verdict:
    if manifest_only:
        from ..reconcile.verify import verify_manifest

        if against is not None or quick:
            raise Rejected("--manifest-only has no journal, so it takes no --against or --quick")
        return verify_manifest(store.root, progress).verdict(strict=strict)
    found = verify(store, quick=quick, against=against, progress=progress)
    if found.state and found.state.summary.logs and not quick:
        from ..logs.entry_notes import entry_notes

        troubled = {f.finding.path for f in found.faults if f.finding.kind != "unsealed"}
        sound = (path for path in found.state.summary.logs if path not in troubled)
        logs = [path for path in sound if os.path.isfile(store.path(path))]
        found.faults += map(Fault, entry_notes(store.root, found.state, logs))
    if found.state and not quick:
        found.faults += map(Fault, _key_notes(store.root, found.state, found))
    if warning := hook_state(store)[1]:
        found.faults.append(Fault(Finding("hook", PERSONAL, warning, None)))
    return found.verdict(strict=strict, quick=quick)


def _key_notes(root: str, state: State, found: Inspection) -> Iterator[Finding]:
    from ..logs.leaks import leaks

    # A log that has no fault is all sealed, so the history has each of its lines.
    differing = sorted({f.finding.path for f in found.faults} & state.summary.logs.keys())
    for leak in leaks(root, state, found.events, unsealed=differing):
        yield Finding("secret", leak.path, leak.detail, _KEY_FIX, leak.line)
