"""Which remotes this copy uses. The config is shared by a pull; where bytes go is not."""

from contextlib import suppress

from msgspec import Struct

from ..model.errors import Rejected
from ..model.settings import RemoteSettings, Settings
from ..model.state import State
from ..reconcile import config_file
from ..store import config, local_facts
from ..store.local_facts import LocalFacts, RemoteOverride


class InForce(Struct, frozen=True):
    remotes: dict[str, RemoteSettings]
    push_secrets: bool
    configured: Settings


def in_force(root: str, state: State) -> InForce:
    current = state.summary.config
    with suppress(Rejected):
        current = config_file.edited(root, state) or current
    settings = current.settings if current else config.DEFAULT
    facts = local_facts.load(root)
    remotes: dict[str, RemoteSettings | None] = dict(settings.remotes)
    for name, override in facts.remotes.items():
        if remotes.get(name) in override.received:
            remotes[name] = override.here
    push_secrets = settings.store.push_secrets
    if facts.push_secrets and push_secrets == facts.push_secrets[1]:
        push_secrets = facts.push_secrets[0]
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
            auto = " --auto" if new.auto else ""
            notes.append(
                f"the pulled config has the remote {name} at {new.url}{auto}; "
                "that applies here only once you give it to `ralph-cas remote add`"
            )
    wanted = pulled.store.push_secrets
    facts.push_secrets = None if wanted == now.push_secrets else (now.push_secrets, wanted)
    if facts.push_secrets and wanted != before.store.push_secrets:
        notes.append(
            f"the pulled config turns push_secrets {'on' if wanted else 'off'}, which does not "
            "apply here until you run `ralph-cas remote trust`"
        )
    return notes
