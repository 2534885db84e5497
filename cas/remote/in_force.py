"""Which remotes this copy uses. The config is shared by a pull; where bytes go is not."""

from msgspec import Struct

from ..model.settings import RemoteSettings, Settings
from ..model.state import State
from ..reconcile import config_file
from ..store import config, local_facts
from ..store.layout import CONFIG
from ..store.local_facts import LocalFacts, RemoteOverride

_HELD = "; that applies here only after `ralph-cas remote trust`"


class InForce(Struct, frozen=True):
    remotes: dict[str, RemoteSettings]
    push_secrets: bool
    configured: Settings


def in_force(root: str, state: State) -> InForce:
    settings = config_file.settings_now(root, state)
    facts = local_facts.load(root)
    remotes: dict[str, RemoteSettings | None] = dict(settings.remotes)
    for name, override in facts.remotes.items():
        if remotes.get(name) in override.received:
            remotes[name] = override.here
    push_secrets = settings.store.push_secrets and not facts.holds_secrets
    return InForce({name: r for name, r in remotes.items() if r}, push_secrets, settings)


def hold(facts: LocalFacts, now: InForce, pulled: Settings) -> list[str]:
    """Keep what is in force when `pulled` becomes the config. Returns what the user should know."""
    notes, before = [], now.configured
    facts.remotes = {}
    for name in sorted({*now.remotes, *before.remotes, *pulled.remotes}):
        here, old, new = (each.get(name) for each in (now.remotes, before.remotes, pulled.remotes))
        if not here == old == new:
            facts.remotes[name] = RemoteOverride([old, new], here)
        if new and new not in (here, old):
            auto = ", to be pushed to automatically" if new.auto else ""
            notes.append(f"the pulled config names the remote {name} at {new.url}{auto}{_HELD}")
    if pulled.rule != before.rule and before is not config.DEFAULT:
        notes.append(f"the pull changes which files are kept; see {CONFIG}")
    wanted = pulled.store.push_secrets
    facts.holds_secrets = wanted and not now.push_secrets
    if wanted and not before.store.push_secrets:
        notes.append(f"the pulled config turns push_secrets on{_HELD}")
    elif now.push_secrets and not wanted:
        notes.append("the pulled config turns push_secrets off, here too")
    return notes
