"""config.toml on disk: an edit is recorded, and a missing one comes back from the journal."""

from contextlib import suppress

from ..model.errors import Rejected
from ..model.records import Configured
from ..model.settings import Settings
from ..model.state import State
from ..store import config, files
from ..store.layout import CONFIG
from ..store.plan import Action, Placing
from .transaction import Transaction


def edited(root: str, state: State) -> Configured | None:
    """The file, if it is there and is not as recorded. Raises Rejected if it has a mistake."""
    data = files.read_bytes(f"{root}/{CONFIG}")
    recorded = state.summary.config
    if data is None or (recorded and data == recorded.text.encode()):
        return None
    settings = config.parse(data)
    return Configured(data.decode(), settings)


def settings_now(root: str, state: State) -> Settings:
    """Those that the next writer would use, for a command that has not taken the lock."""
    current = state.summary.config
    with suppress(Rejected):
        current = edited(root, state) or current
    return current.settings if current else config.DEFAULT


def follow(txn: Transaction) -> None:
    """With a mistake in the file, the last good settings stay in force."""
    try:
        change = edited(txn.store.root, txn.state)
    except Rejected as error:
        if txn.state.summary.config is None:
            raise
        txn.config_error = error
        return
    if change:
        txn.emit(change)
    elif txn.state.summary.config is None:
        settings = config.default_for(txn.store.root)
        txn.emit(Configured(config.render(settings), settings))
    if not txn.is_planned(CONFIG) and files.status_of(txn.store.layout.config) is None:
        put_back(txn)


def in_force(txn: Transaction) -> Configured:
    """The config, for a command that is about to edit it."""
    if txn.config_error:
        raise txn.config_error
    assert txn.state.summary.config
    return txn.state.summary.config


def text(txn: Transaction) -> str:
    return in_force(txn).text


def change(txn: Transaction, new_text: str) -> None:
    change_to(txn, Configured(new_text, config.parse(new_text.encode())))


def change_to(txn: Transaction, new: Configured) -> None:
    if new.text != text(txn):
        txn.emit(new)
        put_back(txn)


def put_back(txn: Transaction) -> None:
    """Plan the recorded config's return. A file with a mistake in it is rescued."""
    assert txn.state.summary.config
    held = txn.survey.look(CONFIG)
    if held and txn.config_error:
        txn.rescue(held)
    mode = held.status.st_mode & 0o666 if held else 0o666
    staged = txn.staging.copy_stream([txn.state.summary.config.text.encode()], [mode | 0o600])
    txn.plan.unsynced.append(staged.copies[0])
    step = Placing(CONFIG, staged.copies[0], held.status if held else None)
    txn.plan.name(step, Action("write", CONFIG))
