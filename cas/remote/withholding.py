"""The content that a push leaves out, and that a remote may therefore lack."""

from ..model.records import UNKNOWN_PATH
from ..model.side_files import database_of
from ..model.state import State, Tracked
from ..reconcile.rules import EVERYTHING, Rules
from ..reconcile.secrets import is_stray_secret, never_captured, secret_entries
from ..store.layout import MANIFEST, STORE
from ..tools import settings_files


def may_be_absent(state: State) -> set[str]:
    """The content that a remote may lack on purpose. A pull goes on without it."""
    thinned = {digest for digest, blob in state.objects.items() if blob.thinned}
    return secret_digests(state) | _only_in(state, _ignored_by_git(state)) | thinned


def held_back(state: State) -> tuple[list[str], set[str]]:
    """The files that git ignores and that no rule asks for, and the content that only they had."""
    assert state.summary.config
    rules = Rules(state.summary.config.settings)
    # A file stays here too once the rule that keeps everything is off, or an ignore rule has it.
    paths = {
        path
        for path in _ignored_by_git(state)
        if (rule := rules.classify(_deciding(state, path).name)) is EVERYTHING
        or not rule
        or rule.treat == "ignored"
    }
    digests = _only_in(state, paths)
    staying = (p for p in paths if any(t.blake3 in digests for t in state.files[p].versions))
    return sorted(staying), digests


def _ignored_by_git(state: State) -> set[str]:
    return {path for path in state.files if _deciding(state, path).git_ignored}


def _deciding(state: State, path: str) -> Tracked:
    """The file whose rule counts for this path. For a side file, that is its database."""
    return database_of(state, path) or state.files[path]


def _only_in(state: State, paths: set[str]) -> set[str]:
    """The content that these files had, and that no other file, slot or log has had."""
    if not paths:
        return set()
    digests = {take.blake3 for path in paths for take in state.files[path].versions}
    digests.update(each.blake3 for each in state.rescued.values() if each.path in paths)
    blobs = ((digest, state.objects.get(digest)) for digest in digests)
    digests = {d for d, blob in blobs if blob and blob.size and not (blob.slot or blob.sealed)}
    # Content that was recorded only once is no other file's, so their versions need not be read.
    if any(state.objects[digest].repeated for digest in digests):
        others = (tracked for path, tracked in state.files.items() if path not in paths)
        digests -= {take.blake3 for each in others for take in each.versions if not take.purged}
    return digests


def secret_digests(state: State) -> set[str]:
    """The digests of all that .ralphrc ever held, or a secret file that no pattern names.

    Bytes that a slot or a log was also given are sent.
    """
    if state.summary.config is None:
        return set()
    rules = Rules(state.summary.config.settings)
    digests = {each.blake3 for each in state.rescued.values() if _may_hold_keys(each.path)}
    # Content that only a lost record named may have been any file's, a secret's too.
    unnamed = {each.blake3 for each in state.rescued.values() if each.path == UNKNOWN_PATH}
    if unnamed:
        unnamed -= {take.blake3 for each in state.files.values() for take in each.versions}
    named: set[str] = set()
    for path, tracked in state.files.items():
        if entries := secret_entries(path):
            # Only a pattern that names a secret gives it a rule.
            is_settings = any(name in entries for name in settings_files())
            group = digests if is_settings else named if rules.classify(path) else unnamed
            group.update(take.blake3 for take in tracked.versions)
    in_slots = _stray_slots_digests(state)
    blobs = ((each, state.objects.get(each)) for each in digests | in_slots | (unnamed - named))
    return {
        digest
        for digest, blob in blobs
        if blob and blob.size and not blob.sealed and (digest in in_slots or not blob.slot)
    }


def _stray_slots_digests(state: State) -> set[str]:
    """The content of secrets that version 0.1.0 made slots of, by `adopt` or `put FOLDER`."""
    stray = {
        slot.name
        for slot in state.slots.values()
        if is_stray_secret(slot.path) and (slot.versions[0].origin != "put" or "/" in slot.name)
    }
    if not stray:
        return set()
    others = (slot for slot in state.slots.values() if slot.name not in stray)
    given = {take.blake3 for slot in others for take in slot.versions if not take.purged}
    return {take.blake3 for name in stray for take in state.slots[name].versions} - given


def is_secret(path: str) -> bool:
    """Whether reports hide the file's content, and a pull leaves it in place."""
    return is_stray_secret(path)


def _may_hold_keys(path: str) -> bool:
    """A pull that brings a file such as .env rescues the local one, which nobody chose to share."""
    return never_captured(path) and path.partition("/")[0] not in (MANIFEST, STORE)
