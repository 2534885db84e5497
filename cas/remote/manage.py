"""Adding, listing, choosing and removing remotes."""

import os
import re

from msgspec import Struct

from ..model import operations
from ..model.errors import NotFound, Rejected
from ..model.settings import RemoteSettings
from ..reconcile import config_file
from ..reconcile.writer import Writer, transaction
from ..store import history, local_facts
from ..store.handle import Store
from .backend import normal_url
from .in_force import InForce, in_force
from .status import unpushed


class Remote(Struct, frozen=True):
    name: str
    url: str
    auto: bool
    in_use: bool = True  # False for one that only a pulled config names.
    unpushed_commits: int | None = None
    unpushed_bytes: int | None = None


def add(store: Store, name: str, url: str, *, auto: bool) -> Remote:
    from ..store.config_edit import with_remote

    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise Rejected(f"'{name}' cannot name a remote: use up to 64 letters, digits and . _ -")
    remote = RemoteSettings(outside(store.root, url), auto)
    with Writer(store, creates=True) as writer, writer.transaction(operations.REMOTE) as txn:
        known = in_force(store.root, txn.state).remotes.get(name)
        if known and normal_url(known.url) != remote.url:
            raise Rejected(f"{name} is {known.url} already; `ralph-cas remote rm {name}` frees it")
        config_file.change(txn, with_remote(config_file.text(txn), name, remote))
        txn.afterwards.append(lambda: _follow_config(store.root, name))
    return Remote(name, remote.url, auto)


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
    return Remote(name, known.url, known.auto, in_use=False)


def trust(store: Store) -> None:
    """Let the remotes and push_secrets of a pulled config apply here."""
    with transaction(store, operations.REMOTE) as txn:
        facts = local_facts.load(store.root)
        facts.remotes = {n: o for n, o in facts.remotes.items() if n not in txn.settings.remotes}
        facts.holds_secrets = False
        local_facts.save(store.root, facts)


def listing(store: Store) -> list[Remote]:
    settings = in_force(store.root, history.read_state(store, required=False))
    behind = {each.remote: (each.commits, each.bytes) for each in unpushed(store)}
    return [
        Remote(name, remote.url, remote.auto, name in behind, *behind.get(name, (None, None)))
        for name, remote in (settings.configured.remotes | settings.remotes).items()
    ]


def choose(root: str, settings: InForce, given: str | None) -> tuple[str, str]:
    """The name and URL of a remote given by either, or of the only one, or of `origin`."""
    remotes = settings.remotes
    if given is None:
        if not remotes:
            raise NotFound("there is no remote; give a URL, or `ralph-cas remote add NAME URL`")
        if len(remotes) > 1 and "origin" not in remotes:
            raise Rejected(f"name a remote: {' or '.join(remotes)}")
        given = "origin" if "origin" in remotes else next(iter(remotes))
    if given in remotes:
        # A path written into the config by hand starts at the project, wherever we are run.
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
