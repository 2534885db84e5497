"""Keeping log entries with their slots through a join.

An entry with no hash is tied to its slot by a name and a time. That fails once two copies are
joined, since one may have used a name after the other gave it up, or for another slot. Only the
join still knows which copy wrote each line, so it records what the doubtful entries meant.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from ..logs import reading
from ..logs.lines import decode_object, mended
from ..model.names import split_name
from ..model.records import Credited
from ..model.refs import slot_of_path
from ..model.renames import Renames
from ..model.state import Former, Slot, State
from ..model.times import format_time
from ..tools.formats.logged_paths import project_path


def credits(
    root: str, lines: Iterable[bytes], own: State, joined: State, become: Callable[[Slot], Slot]
) -> list[Credited]:
    """For the lines that one copy added. `own` is its state, and `become` follows its slots."""
    renames = Renames(joined)
    found: dict[tuple[str, str, str], list[str]] = {}
    for slot, name, stem, time in _uses(root, lines, own):
        now = become(slot)
        # A name that was used after it was given up may be given to another slot later on.
        had_it = any(was.name == name and time < was.until for was in now.former)
        if not (had_it or name == now.name) or renames.name(name, time) != now.name:
            found.setdefault((now.name, name, stem), []).append(time)
    return [Credited(*key, times) for key, times in found.items()]


def _uses(root: str, lines: Iterable[bytes], state: State) -> Iterator[tuple[Slot, str, str, str]]:
    """For each entry about a slot: the slot, the name and stem that it is called by, and when."""
    renames = Renames(state)
    for line in lines:
        fields = {}
        with suppress(ValueError, RecursionError):
            fields = decode_object(mended(line))
        if not (moment := reading.time_of(fields)):
            continue
        time, name = format_time(moment), reading.stated_slot(fields)
        path = project_path(root, reading.named_file(fields) or "")
        slot = state.slots.get(renames.name(name, time)) if name else None
        if slot := slot or (slot_of_path(state, renames.path(path, time)) if path else None):
            stem = split_name(path or "")[0]
            called: list[Slot | Former | Credited] = [slot, *slot.former, *slot.credited]
            if used := next((was for was in called if name == was.name or stem == was.stem), None):
                yield slot, used.name, used.stem, time
