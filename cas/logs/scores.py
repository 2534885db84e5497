"""An experiment's scores, each with the stored version that got it."""

from ..model.errors import NotFound
from ..model.refs import Target
from ..model.state import Series
from ..tools.formats import ml_ralph_log
from ..tools.formats.ml_ralph_log import Score
from .catalog import Catalog
from .takes import Line, Mention


class Scoreboard:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.objective = ml_ralph_log.objective(catalog.store.root)
        self.scores: dict[Mention, Score] = dict(
            zip(catalog.evals, ml_ralph_log.scores(catalog.research), strict=True)
        )
        by_line: dict[int, Mention] = {}
        for mention, score in self.scores.items():
            entry = mention.entry
            score.candidate = entry.file or score.candidate
            score.ref, score.match = entry.ref, entry.match
            by_line[score.line] = mention
        self.ranked = ml_ralph_log.ranked(self.scores.values(), self.objective)
        self._best: dict[Line | None, Mention] = {}
        for score in self.ranked:
            mention = by_line[score.line]
            line = catalog.line_for(mention)
            score.best = line is not None and self._best.setdefault(line, mention) is mention

    def best_version(self, series: Series) -> Target:
        """Raises NotFound where the winner is unknown; the runner-up never stands in for it."""
        mention = self._best.get(self._catalog.line_of(series))
        if mention and (take := self._catalog.take_of.get(mention)):
            return Target(take.version.blake3, take.line.series, take.version)
        if mention:
            why = f"it is unknown which version got its best score, {self.scores[mention].mean}"
        elif self.scores and not self.objective.direction:
            why = f"its scores have no direction: {self.objective.trouble}"
        else:
            why = "no score"
        raise NotFound(f"{series.name} has no tag 'best', and {why}")
