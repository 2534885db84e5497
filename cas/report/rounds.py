"""The rounds of work in a project, by which its cost and its chronology are divided."""

from bisect import bisect_right
from collections.abc import Iterable

from ..logs import names
from ..logs.catalog import Catalog
from ..model.steps import Step
from ..tools.formats.rounds import Round, of_loop, of_ml_ralph
from ..tools.formats.values import Charge
from .wording import moment

PROMPT = "prompt"  # The cause of the step with which a hook marks the start of a turn.


class Rounds:
    """A loop's rounds, ml-ralph's iterations, and an agent's turns outside those.

    In a project that has none of these, each logged prompt of the user's begins a round.
    """

    def __init__(self, catalog: Catalog, steps: Iterable[Step], charges: Iterable[Charge]) -> None:
        calls = (each.time for each in charges if each.source == "loop" and each.time)
        metrics = catalog.other_reader.rows(names.LOOP_METRICS)
        self.all = sorted((*of_loop(metrics, calls), *of_ml_ralph(catalog.research)), key=_start)
        turns = sorted(s.time for s in steps if s.by == PROMPT and not self._at(s.time))
        self.all += (Round(time, None, f"turn {n}") for n, time in enumerate(turns, 1))
        self.are_prompts = not self.all
        if self.are_prompts:
            said = catalog.other_reader.rows(names.PROMPTS)
            self.all = [Round(r.timestamp, None, f"prompt {r.line}") for r in said if r.timestamp]
        self.all.sort(key=_start)

    def key_at(self, time: str | None) -> str | None:
        found = self._at(time) if time else None
        return key_of(found) if found else None

    def _at(self, time: str) -> Round | None:
        after = bisect_right(self.all, time, key=_start)
        latest = self.all[after - 1] if after else None
        return latest if latest and time <= (latest.end or time) else None


def key_of(round_: Round) -> str:
    """It has the time, since a loop counts from 1 again whenever it is started."""
    return f"{moment(round_.start)} {round_.name}"


def _start(round_: Round) -> str:
    return round_.start
