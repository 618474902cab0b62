"""Choose a family by how well it predicts rows that are left out.

The candidates come in groups. The first family of each is fitted quickly, as a `Guide`, and every
family of the group is scored on that guide's left-out predictions. The leaders are then fitted
in the same way, since their own locations may differ. Only the winner is fitted in full.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import Family, Normal, Ordinal
from ..fitting.policy import is_least_squares, is_robust
from ..fitting.problem import Data
from ..meter import stage
from .sample import for_family, usual_range
from .screening import Score, Scorer
from .support import Support

#: Families are scored on at most so many rows.
_SCORED_ROWS = 3000
#: The summary names so many families.
_NAMED = 3
#: The first guide, which also chooses the terms, takes about this share of the time.
_FIRST_SHARE = 0.5


class Entry(NamedTuple):
    """A family, with its score and the fit that guided it."""

    family: Family
    score: Score
    guided: Any
    #: None if the guide is exact.
    scorer: Scorer | None

    @property
    def is_own_guide(self) -> bool:
        return self.guided.guide.family.name == self.family.name


class Choice(NamedTuple):
    """The best family, and each family's score less the best's."""

    best: Entry
    #: The parameters that should follow X.
    modelled: list[int]
    ranking: dict[str, float]
    note: str


def modelled_in(family: Family) -> list[int]:
    """Return the parameters that follow X: the location, the noise and any share of zeros."""
    noise = [family.noise] * family.has_noise
    return [0, *noise, *(k for k, name in enumerate(family.parameters) if name == "zero_prob")]


def _evenly_spread(family: Family, rows: Block) -> Array:
    """Return some of the rows, evenly by the rank of y, so that their order does not matter."""
    step = ceil(len(rows.y) / _SCORED_ROWS)
    return np.lexsort([rows.X[:, 0], family.representative(rows.y)])[step // 2 :: step]


def _simplest(entries: list[Entry], weight: Array) -> Entry:
    """Return the best entry, unless a simpler is within a standard error (Breiman et al., 1984)."""
    best = min(entries, key=lambda entry: entry.score.value)
    simpler = [entry for entry in entries if entry.score.size < best.score.size]
    for entry in sorted(simpler, key=lambda entry: (entry.score.size, entry.score.value)):
        differences = entry.score.log_probabilities - best.score.log_probabilities
        error = np.sqrt(weight @ (differences - np.average(differences, weights=weight)) ** 2)
        if entry.score.value < best.score.value + error:
            return entry
    return best


def _groups(data: Data, support: Support, allows: Callable[[Family], bool]) -> list[list[Family]]:
    """Return the groups of families that suit y and the other arguments."""
    if (given := data.response.family).levels:  # y is an ordered category of labels
        return [[given]]
    needs_noise = data.response.precision is not None
    on_levels = support.groups_on_levels(data) if allows(Ordinal()) else []
    shares = [group for group in support.groups_of_shares(data) if allows(group[0])]
    groups = [
        [family for family in group if allows(family) and (family.has_noise or not needs_noise)]
        for group in ([(Normal(),), *on_levels] if on_levels else shares or support.groups(data))
    ]
    if not any(groups):
        raise ValueError(
            "No family suits both this y and the other arguments: exposure needs a y that is never "
            "negative, and precision one that is not binary."
        )
    return list(filter(None, groups))


@dataclass
class _Judge:
    """Fits guides, and scores families on the same rows of each."""

    data: Data
    fit_guide: Callable[[Data, Any], Any]
    #: The places of those rows, and their weights.
    chosen: Array | None = None
    weight: Any = None

    def entries(self, group: Sequence[Family], earlier: Any) -> list[Entry]:
        """Return those of a group of families, which its first guides."""
        own = for_family(self.data, group[0])
        guided, first = self.fit_guide(own, earlier), own.response.family
        if guided.guide.is_exact:
            # A heavy tail lets the noise collapse where only most of the rows are exact.
            value = -np.inf if is_least_squares(first) or earlier is None else np.inf
            return [Entry(first, Score(value, np.zeros(0), 0), guided, None)]
        rows = guided.guide.left_out
        if self.chosen is None:
            self.chosen = _evenly_spread(own.response.recorded, rows)
            self.weight = rows.weighted(1.0)[self.chosen]
        scorer = Scorer(own.response, rows.take(self.chosen)._replace(weight=self.weight))
        return [Entry(each, scorer.score(each), guided, scorer) for each in (first, *group[1:])]


def choose_family(
    data: Data,
    fit_guide: Callable[[Data, Any], Any],
    allows: Callable[[Family], bool],
    n_finalists: int,
    shrinks: bool,
) -> Choice:
    """Return the best of the families that suit y, and that the other arguments allow.

    ``fit_guide`` is given the data and any earlier result, and returns something with a ``guide``.
    Unless the fit ``shrinks`` the slopes of the noise, those must earn their place too.
    """
    judge, entries = _Judge(data, fit_guide), list[Entry]()
    support, (low, high) = Support.of(data), usual_range(data)
    for place, group in enumerate(groups := _groups(data, support, allows)):
        with stage(1 / (len(groups) + 1 - place) if place else _FIRST_SHARE):
            entries += judge.entries(group, entries[0].guided if entries else None)
        if entries[-1].score.value == -np.inf:
            return Choice(entries[-1], [0], *_ranking(entries[-1], []))
    if entries[-1].family.levels:  # a density would leave them, so it wins only by an exact fit
        entries = [entry for entry in entries if entry.family.kind == "discrete"]
    has_wild_y = support.low < low or support.high > high

    def is_misled(entry: Entry) -> bool:  # by the rows that the guides did not see
        return has_wild_y and not is_robust(entry.family)

    entries.sort(key=lambda entry: (is_misled(entry), entry.score.value))
    for place, entry in enumerate(entries[:n_finalists]):
        if not entry.is_own_guide:
            (entries[place],) = judge.entries([entry.family], entry.guided)
    fitted = [entry for entry in entries if entry.is_own_guide and entry.scorer is not None]
    best = _simplest([entry for entry in fitted if not is_misled(entry)] or fitted, judge.weight)
    modelled = modelled_in(best.family)
    if not shrinks and best.scorer is not None and len(modelled) > 1:
        constant = best.scorer.with_constant_noise().score(best.family)
        rival = best._replace(score=constant._replace(size=0))
        modelled = modelled if _simplest([best, rival], judge.weight) is best else [0]
    return Choice(best, modelled, *_ranking(best, entries))


def _ranking(best: Entry, entries: list[Entry]) -> tuple[dict[str, float], str]:
    """Return each family's score less the best's, and a note that describes the choice."""
    ranking, words = {best.family.name: 0.0}, [best.family.name]
    for entry in sorted(entries, key=lambda entry: entry.score.value):
        if entry.score.value < np.inf and entry is not best:
            gap = ranking[entry.family.name] = max(2 * (entry.score.value - best.score.value), 0.0)
            words.append(f"{entry.family.name} (+{gap:,.1f})")
    note = (
        "The family was chosen on left-out rows. On the scale of the AIC, the ranking begins: "
        f"{', '.join(words[:_NAMED])}. Errors and tests take that choice as given."
    )
    return ranking, note
