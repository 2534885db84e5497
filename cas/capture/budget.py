"""Keeping the states of tracked files within `store.max_history_gb`.

Before a snapshot copies files in, `past_budget` names those for which no thinning could make room.
After its commit, `thin_if_due` drops in-between states. Both first try a bound that costs nothing:
the last measurement, plus the full size of every state that has been recorded since.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from msgspec import Struct

from ..model import operations
from ..model.clock import timestamp
from ..model.errors import CasError
from ..model.records import Commit, FileChanged, Thinned
from ..model.settings import Settings
from ..model.state import State
from ..model.text import and_others, counted, human_size
from ..model.thinning import Lifetimes, expendable, family_of, in_order
from ..reconcile import config_file
from ..reconcile.rules import Rules
from ..reconcile.transaction import Transaction
from ..reconcile.writer import transaction
from ..store import cache, files, history
from ..store.handle import Store
from ..store.vault import Vault
from ..store.vault.measuring import bytes_of_states
from ..tools import all_tools

OVER_BUDGET = "does not fit store.max_history_gb; `ralph-cas track PATH` takes it anyway"

_LEDGER = "budget"
_WEEK_S = 7 * 24 * 3600
# Thinning reads the whole vault's index, so it frees this much of the budget at once.
_BATCH = 0.2
# Content that was built on thinned states grows, so one round may not free enough.
_ROUNDS = 4
# A step's small edits are kept even when the budget is full, up to this much or a hundredth of it.
_SMALL_BYTES = 1 << 20
# Unattended capture lets this many small states gather beyond a `keep_last`.
_SMALL_STATES = 16
_ASK_AGAIN_S = 3600


class ChangedFile(Struct, frozen=True, gc=False):
    """A tracked file that has changed. A database's size includes its side files."""

    size: int
    mtime_ns: int


class _Ledger(Struct):
    """The last measurement. Without one, the bound starts from an empty history."""

    used: int = 0
    recorded: int = 0  # `Summary.tracked_bytes` at that moment.
    left_out: dict[str, int] = {}  # With each file's modified time.
    decided_at: float = 0

    def bound(self, state: State) -> int:
        """The most that the history can take by now."""
        return self.used + abs(state.summary.tracked_bytes - self.recorded)

    def note(self, root: str, state: State, used: int) -> None:
        self.used, self.recorded = used, state.summary.tracked_bytes
        cache.save(root, _LEDGER, self)


def _ledger(root: str) -> _Ledger:
    return cache.load(root, _LEDGER, _Ledger) or _Ledger()


def budget_bytes(settings: Settings) -> int | None:
    gigabytes = settings.store.max_history_gb
    return None if gigabytes is None else round(gigabytes * 1e9)


def history_use(root: str, state: State) -> tuple[int, int | None]:
    """The disk that the states of tracked files take, and their budget, if there is one."""
    used = bytes_of_states(Vault.of(root), state)
    return used, budget_bytes(config_file.settings_now(root, state))


def left_over_budget(root: str) -> list[str]:
    """The files that the last snapshot had no room for."""
    return sorted(_ledger(root).left_out)


def _costs(state: State, vault: Vault) -> dict[str, int]:
    """The real bytes on disk of tracked files' states, by digest."""
    return {d: vault.bytes_on_disk(d) for d, blob in state.objects.items() if blob.is_a_state}


class _Options:
    """What could be thinned now, or after the commit that is expected."""

    def __init__(
        self,
        store: Store,
        state: State,
        rules: Rules,
        costs: Mapping[str, int],
        changing: Collection[str] = (),
        leaving: Iterable[str] = (),
    ) -> None:
        commits = list(history.read_commits(store.root))
        lives = Lifetimes((commit for _, commit in commits), timestamp(time.time() - _WEEK_S))
        lives.expect(changing, leaving)
        found = expendable(state, lives, lambda path: _keep_last(rules, path))
        best, outscored = _scored(store, state, commits)
        order = dict.fromkeys(in_order(found.by_family, costs))
        spared = {*best, *outscored}
        self.unwanted = [d for d in order if d in found.unwanted and d not in spared]
        self.in_between = [d for d in order if d not in found.unwanted and d not in spared]
        # A run that scores every checkpoint would otherwise leave no room for its latest one.
        self.outscored = [d for d in outscored if d in order and d not in best]

    def all(self) -> list[str]:
        return [*self.unwanted, *self.in_between, *self.outscored]


def _keep_last(rules: Rules, path: str) -> int | None:
    return rule.keep_last if (rule := rules.classify(path)) else None


def _scored(
    store: Store, state: State, commits: list[tuple[str, Commit]]
) -> tuple[set[str], list[str]]:
    """The best content of each family, and all that has a rank, the worst first.

    Where scores have no direction, any may be the best.
    """
    from ..logs.catalog import Catalog
    from ..logs.scores import Scoreboard

    catalog = Catalog(store, state, commits)
    board = Scoreboard(catalog)
    takes = {score.line: catalog.take_of.get(each) for each, score in board.scores.items()}
    ranked = [take for score in board.ranked if (take := takes[score.line])]
    if not ranked:
        return {take.version.blake3 for take in takes.values() if take}, []
    best = {family_of(take.line.path): take.version.blake3 for take in reversed(ranked)}
    return set(best.values()), [*dict.fromkeys(take.version.blake3 for take in ranked)][::-1]


def past_budget(
    store: Store,
    state: State,
    settings: Settings,
    changed: Mapping[str, ChangedFile],
    absent: Iterable[str],
    *,
    unattended: bool,
) -> list[str]:
    """Those of the changed tracked files that must be left out, which are the largest."""
    budget, ledger, now = budget_bytes(settings), _ledger(store.root), time.time()
    before, left = ledger.left_out, []
    if budget is not None:
        sizes = {path: each.size for path, each in changed.items()}
        # An unattended snapshot does not ask again, for a while, about the files that it left out.
        fresh = {p: size for p, size in sizes.items() if before.get(p) != changed[p].mtime_ns}
        is_decided = unattended and 0 <= now - ledger.decided_at < _ASK_AGAIN_S
        asking = fresh if is_decided else sizes
        small = _smallest(fresh, min(_SMALL_BYTES, budget // 100))
        left = list(sizes.keys() - asking.keys())
        if asking.keys() - small and ledger.bound(state) + sum(asking.values()) > budget:
            costs = _costs(state, Vault.of(store.root))
            ledger.decided_at = now
            ledger.note(store.root, state, sum(costs.values()))
            needs = {path: _likely_cost(state, costs, path, size) for path, size in sizes.items()}
            room = budget - ledger.used
            if sum(needs.values()) > room:
                leaving = (p for p in absent if p in state.files and not state.files[p].deleted)
                options = _Options(store, state, Rules(settings), costs, sizes, leaving)
                room += sum(costs[digest] for digest in options.all())
            asked_for = _asked_for(settings, sizes)
            room -= sum(needs.pop(path) for path in small | asked_for)
            left = list(needs.keys() - _smallest(needs, room))
    ledger.left_out = {path: changed[path].mtime_ns for path in left}
    if ledger.left_out != before:
        cache.save(store.root, _LEDGER, ledger)
    return sorted(left)


def _smallest(sizes: Mapping[str, int], room: int) -> set[str]:
    """As many as fit."""
    fitting = set()
    for path in sorted(sizes, key=lambda path: (sizes[path], path)):
        if (room := room - sizes[path]) < 0:
            break
        fitting.add(path)
    return fitting


def _likely_cost(state: State, costs: Mapping[str, int], path: str, size: int) -> int:
    """The disk that a file's next state is expected to take.

    A new file may not compress at all. A known one costs about what its last states did. Two are
    looked at, since now and then one is stored whole among the deltas.
    """
    takes = tracked.versions[-2:] if (tracked := state.files.get(path)) else []
    stored = (take for take in takes if take.size > files.BLOCK_BYTES and costs.get(take.blake3))
    return min([size, *(costs[take.blake3] + max(size - take.size, 0) for take in stored)])


def _asked_for(settings: Settings, paths: Iterable[str]) -> set[str]:
    """The files that the user's own patterns name. A tool's rule for its output does not count."""
    presets = (rule for tool in all_tools() for rule in tool.rules())
    optional = (rule for rule in presets if rule.owner == "agent" and not rule.required)
    general = {"*", *(pattern for rule in optional for pattern in rule.patterns)}
    own = [
        replace(rule, patterns=[each for each in rule.patterns if each not in general])
        for rule in settings.rule
        if rule.treat == "tracked"
    ]
    named = Rules(Settings(replace(settings.store, keep_everything=False), own))
    return set(filter(named.classify, paths))


def thin_if_due(txn: Transaction, *, unattended: bool) -> None:
    """Call after a snapshot's commit, which a failure here must not make look failed."""
    store, state, budget = txn.store, txn.state, budget_bytes(txn.settings)
    ledger = _ledger(store.root)
    # Where the last thinning could not reach the budget, wait until there is more to gain.
    is_stuck = budget is not None and unattended and ledger.used > budget
    limit = ledger.used + budget // 20 if budget and is_stuck else budget
    is_over = limit is not None and ledger.bound(state) > limit
    if is_over:
        ledger.note(store.root, state, sum(_costs(state, Vault.of(store.root)).values()))
    is_over = is_over and ledger.used > (budget or 0)
    if is_over or _has_unwanted(txn, unattended):
        try:
            _thin(store, ledger)
        except (OSError, CasError) as error:
            store.warn(f"history could not be thinned: {error}")


def _has_unwanted(txn: Transaction, unattended: bool) -> bool:
    """Whether enough states have gathered beyond a rule's `keep_last`."""
    if not any(rule.keep_last for rule in txn.settings.rule):
        return False
    rules, vault = Rules(txn.settings), Vault.of(txn.store.root)
    changed = (event.path for event in txn.events if isinstance(event, FileChanged))
    sizes: list[int] = []
    for path in changed if unattended else txn.state.files:
        if limit := _keep_last(rules, path):
            earlier = txn.state.files[path].versions[:-limit]
            earlier = earlier[-_SMALL_STATES:] if unattended else earlier
            sizes += (take.size for take in earlier if vault.has(take.blake3))
    return len(sizes) >= (_SMALL_STATES if unattended else 1) or sum(sizes) >= _SMALL_BYTES


def _thin(store: Store, ledger: _Ledger) -> None:
    thinned: set[str] = set()
    before = 0
    for _ in range(_ROUNDS):
        with transaction(store, operations.THIN) as txn:
            state, budget = txn.state, budget_bytes(txn.settings)
            costs = _costs(state, txn.vault)
            before = before or sum(costs.values())
            going = _choose(_Options(store, state, Rules(txn.settings), costs), costs, budget)
            if going:
                txn.emit(Thinned(going))
                txn.vault.thin(going)
        thinned.update(going)
        ledger.note(store.root, state, sum(_costs(state, Vault.of(store.root)).values()))
        if not going or budget is None or ledger.used <= budget:
            break
    if thinned:
        store.warn(_thinning_message(state, thinned, max(before - ledger.used, 0)))


def _choose(options: _Options, costs: Mapping[str, int], budget: int | None) -> list[str]:
    going = list(options.unwanted)
    left = sum(costs.values()) - sum(costs[digest] for digest in going)
    if budget is not None and left > budget:
        goals = (options.in_between, budget * (1 - _BATCH)), (options.outscored, budget)
        for digests, goal in goals:
            for digest in digests:
                if left > goal:
                    going.append(digest)
                    left -= costs[digest]
    return sorted(going)


def _thinning_message(state: State, thinned: set[str], freed: int) -> str:
    paths = [
        p for p, kept in state.files.items() if any(t.blake3 in thinned for t in kept.versions)
    ]
    return (
        f"thinned {counted(len(thinned), 'earlier state')} of {and_others(paths)}, which freed "
        f"{human_size(freed)}; see max_history_gb and keep_last in the config"
    )
