"""The project's remotes: which apply here, what they lack, and adding or removing one.

A pull shares the config, but must not decide where this copy sends its bytes. The remotes of a
pulled config therefore apply only after `remote trust`.
"""

import os
import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ..model import operations
from ..model.errors import NotFound, Rejected
from ..model.redactions import recorded_in
from ..model.settings import RemoteSettings, Settings
from ..model.state import State
from ..reconcile import config_file
from ..reconcile.writer import Writer, transaction
from ..store import config, history, identity, local_facts
from ..store.handle import Store
from ..store.history import History
from ..store.layout import CONFIG
from ..store.local_facts import LocalFacts, RemoteOverride
from ..store.vault import Vault
from . import histories
from .backend import normal_url
from .withholding import held_back, secret_digests

_NEEDS_TRUST = "; that applies here only after `ralph-cas remote trust`"


class InForce(Struct, frozen=True):
    """The remotes and `push_secrets` that apply here, and the config as it is written."""

    remotes: dict[str, RemoteSettings]
    push_secrets: bool
    configured: Settings
    inherited: frozenset[str] = (
        frozenset()
    )  # In a copied folder, the remotes that it may only read.


def in_force(root: str, state: State) -> InForce:
    settings = config_file.settings_now(root, state)
    facts = local_facts.load(root)
    remotes: dict[str, RemoteSettings | None] = dict(settings.remotes)
    for name, override in facts.remotes.items():
        if remotes.get(name) in override.received:
            remotes[name] = override.here
    push_secrets = settings.store.push_secrets and not facts.holds_secrets
    present = {name: remote for name, remote in remotes.items() if remote}
    return InForce(present, push_secrets, settings, _inherited(root, present))


def _inherited(root: str, names: Iterable[str]) -> frozenset[str]:
    if (mark := identity.find(root)) is None:  # A copy that has not written yet has another's mark.
        return frozenset(names if identity.read_mark(root) else ())
    return frozenset(() if mark.own_remotes is None else set(names) - set(mark.own_remotes))


def _allow_push(root: str, name: str | None) -> bool:
    """Let a copy push to this remote, or with None to all."""
    with identity.changing_mark(root) as mark:
        if mark.own_remotes is not None:
            mark = replace(mark, own_remotes=[*mark.own_remotes, name] if name else None)
        identity.write_mark(root, mark)
    return True


def gets_everything(settings: InForce, name: str) -> bool:
    return name in settings.remotes and settings.remotes[name].everything


def keep_in_force(facts: LocalFacts, now: InForce, pulled: Settings) -> list[str]:
    """Keep the present remotes in force when `pulled` becomes the config. Returns warnings."""
    notes, before = [], now.configured
    facts.remotes = {}
    for name in sorted({*now.remotes, *before.remotes, *pulled.remotes}):
        here, old, new = (each.get(name) for each in (now.remotes, before.remotes, pulled.remotes))
        if not here == old == new:
            facts.remotes[name] = RemoteOverride([old, new], here)
        if new and new not in (here, old):
            auto = ", to be pushed to automatically" if new.auto else ""
            auto += ", to get the files that git ignores" if new.everything else ""
            notes.append(
                f"the pulled config names the remote {name} at {new.url}{auto}{_NEEDS_TRUST}"
            )
    if pulled.rule != before.rule and before is not config.DEFAULT:
        notes.append(f"the pull changes which files are kept; see {CONFIG}")
    wanted = pulled.store.push_secrets
    facts.holds_secrets = wanted and not now.push_secrets
    if wanted and not before.store.push_secrets:
        notes.append(f"the pulled config turns push_secrets on{_NEEDS_TRUST}")
    elif now.push_secrets and not wanted:
        notes.append("the pulled config turns push_secrets off, here too")
    return notes


class Unpushed(Struct, frozen=True):
    remote: str
    commits: int
    bytes: int
    held_back: int = 0  # Files that git ignores, whose content stays here.


def unpushed(past: History) -> list[Unpushed]:
    """What each remote lacks, as far as can be told without the network."""
    root, state = past.root, past.state
    settings = in_force(root, state)
    if not settings.remotes:
        return []
    kept_back = set() if settings.push_secrets else secret_digests(state)
    kept_back |= Vault.of(root).absent()
    staying, ignored = held_back(state)
    found = []
    for name, remote in settings.remotes.items():
        lines = _unpushed_lines(past, remote.url)
        digests = _brought_by(lines, state) - kept_back - (set() if remote.everything else ignored)
        size = sum(state.objects[digest].size for digest in digests)
        held = 0 if remote.everything else len(staying)
        found.append(Unpushed(name, lines.count(b"\n"), size, held))
    return found


def _unpushed_lines(past: History, url: str) -> bytes:
    if mark := histories.load_pushed(past.root, url):
        lines = past.lines_from(mark.length)
        if past.hash_up_to(mark.length) == mark.digest:
            return lines
        # A redaction changes the bytes of the records that were pushed, but not where they end.
        if lines.startswith(b'{"hash"') and recorded_in(lines):
            return lines
    return past.lines_from(0)


def _brought_by(lines: bytes, state: State) -> set[str]:
    """The content that came with these last records of the journal, and is still recorded."""
    first = state.summary.commits - lines.count(b"\n")
    named = (match[1].decode() for match in re.finditer(rb':"([0-9a-f]{64})"', lines))
    return {d for d in named if (blob := state.objects.get(d)) and blob.commit >= first}


class Remote(Struct, frozen=True):
    name: str
    url: str
    auto: bool
    everything: bool = False
    in_use: bool = True  # False for one that only a pulled config names.
    unpushed_commits: int | None = None
    unpushed_bytes: int | None = None


def add(store: Store, name: str, url: str, *, auto: bool, everything: bool = False) -> Remote:
    from ..store.config_edit import with_remote

    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise Rejected(f"'{name}' cannot name a remote: use up to 64 letters, digits and . _ -")
    remote = RemoteSettings(outside(store.root, url), auto, everything)
    with Writer(store, creates=True) as writer, writer.transaction(operations.REMOTE) as txn:
        known = in_force(store.root, txn.state).remotes.get(name)
        if known and normal_url(known.url) != remote.url:
            raise Rejected(f"{name} is {known.url} already; `ralph-cas remote rm {name}` frees it")
        config_file.change(txn, with_remote(config_file.text(txn), name, remote))
        txn.afterwards.append(lambda: _follow_config(store.root, name))
        txn.afterwards.append(lambda: _allow_push(store.root, name))
    return Remote(name, remote.url, auto, everything)


def remove(store: Store, name: str) -> Remote:
    """Forget a remote. What it holds is left alone."""
    from ..store.config_edit import without_remote

    with transaction(store, operations.REMOTE) as txn:
        known = (txn.settings.remotes | in_force(store.root, txn.state).remotes).get(name)
        if known is None:
            raise _unknown(name)
        if name in txn.settings.remotes:
            config_file.change(txn, without_remote(config_file.text(txn), name))
        txn.afterwards.append(lambda: _follow_config(store.root, name))
    return Remote(name, known.url, known.auto, known.everything, in_use=False)


def trust(store: Store) -> None:
    """Let the remotes and push_secrets of a pulled config, or of a copy's original, apply here."""
    with transaction(store, operations.REMOTE) as txn:
        facts = local_facts.load(store.root)
        facts.remotes = {n: o for n, o in facts.remotes.items() if n not in txn.settings.remotes}
        facts.holds_secrets = False
        local_facts.save(store.root, facts)
        _allow_push(store.root, None)


def listing(store: Store) -> list[Remote]:
    past = history.read(store, required=False)
    settings = in_force(store.root, past.state)
    behind = {each.remote: (each.commits, each.bytes) for each in unpushed(past)}
    return [
        Remote(
            name,
            remote.url,
            remote.auto,
            remote.everything,
            name in behind,
            *behind.get(name, (None, None)),
        )
        for name, remote in (settings.configured.remotes | settings.remotes).items()
    ]


def choose(
    root: str, settings: InForce, given: str | None, *, to_read: bool = False
) -> tuple[str, str]:
    """The name and URL of a remote, given by name or URL, or else the only one or `origin`."""
    remotes = settings.remotes
    if given is None:
        if not remotes:
            raise NotFound("there is no remote; give a URL, or `ralph-cas remote add NAME URL`")
        if len(remotes) > 1 and "origin" not in remotes:
            raise Rejected(f"name a remote: {' or '.join(remotes)}")
        given = "origin" if "origin" in remotes else next(iter(remotes))
    if given in settings.inherited and not to_read:
        raise Rejected(
            f"this project is a copy, and {given} is its original's remote; "
            "`ralph-cas remote trust` lets it push there too"
        )
    if given in remotes:
        # A relative path in the config starts at the project, and not at the working folder.
        url = remotes[given].url
        return given, outside(
            root, url if "://" in url else os.path.join(root, os.path.expanduser(url))
        )
    if given in settings.configured.remotes:
        raise NotFound(f"{given} came with a pulled config; `ralph-cas remote trust` lets it apply")
    if "/" not in given:
        raise _unknown(given)
    url = outside(root, given)
    return url, url


def outside(root: str, given: str) -> str:
    """The normal form of a remote's URL, which is refused if it lies inside the project."""
    url = normal_url(given)
    if url.startswith("/") and (os.path.realpath(url) + "/").startswith(root + "/"):
        raise Rejected(f"{url} is inside the project, and would be lost with it")
    return url


def _follow_config(root: str, name: str) -> bool:
    facts = local_facts.load(root)
    facts.remotes.pop(name, None)
    local_facts.save(root, facts)
    return True


def _unknown(name: str) -> NotFound:
    return NotFound(f"no remote is called '{name}'; `ralph-cas remote ls` lists them")
