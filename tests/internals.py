"""What the drills need and the public API does not give. When such code moves, mend it here."""

from cas.model import operations
from cas.model.records import Event
from cas.reconcile.writer import transaction
from cas.store import cache, files, history, identity, shelter, step_journal
from cas.store.private import PrivateHistory
from cas.store.vault import Vault
from tests.by_hand import JOURNALS, MANIFEST

EVENT_NAMES = {event.__struct_config__.tag for event in Event.__args__}


def state_of(root, *, cached=False):
    """The folded history: from the journals, or as a command would load it if `cached`."""
    return (history.load if cached else history.load_whole)(str(root)).state


def private_files_of(root):
    return PrivateHistory(str(root)).state.files


def events_in(root):
    """Each recorded event, with its name in the specification."""
    events = history.events_of(history.read_commits(str(root)))
    return [(event.__struct_config__.tag, event) for event in events]


def steps_in(root):
    """What each step that has happened did to versioned files, the newest first."""
    steps = step_journal.newest_first(str(root))
    changes = (
        # A private file's mark ends in a time, which differs from run to run.
        [
            (each.name, *(mark and mark.partition("@")[0] for mark in (each.before, each.after)))
            for each in step.changes
            if each.kind not in ("log", "missing")
        ]
        for step in steps
    )
    return list(filter(None, changes))


def decoded_content_in(root):
    """All that the vault holds, whether or not history names it."""
    vault = Vault.of(str(root))
    for digest in vault.digests():
        yield digest, b"".join(map(bytes, vault.chunks(digest)))


def write_nothing(project):
    """The least that any writing command does: take the lock, and recover."""
    with transaction(project._store, operations.TAG):
        pass


def stamps_of(root, logs):
    """How the cache recognises the files that it vouches for."""
    return {files.fingerprint_of(f"{root}/{path}"): path for path in (*JOURNALS, MANIFEST, *logs)}


def restamp(root, stamps):
    """Have the cache know the copied files where it knew the originals, as in a real project."""

    def moved(stamp):
        return files.fingerprint_of(f"{root}/{stamps[stamp]}") if stamp in stamps else stamp

    if seen := cache.load(str(root), "seen", history.LastSeen):
        seen.journals = [stamp and moved(stamp) for stamp in seen.journals]
        seen.manifest = seen.manifest and moved(seen.manifest)
        seen.logs = {path: (moved(stamp), chain) for path, (stamp, chain) in seen.logs.items()}
        cache.save(str(root), "seen", seen)


def settle_shelter(project):
    """The copied files have new inodes. Have the shelter know them, as in a real project."""
    identity.ensure_mark(str(project.root))
    keeper = shelter.Keeper(project._store)
    keeper._note(keeper._sign(shelter.find(str(project.root))))


def is_shelter_in_step(project):
    return shelter.Keeper(project._store)._is_in_step
