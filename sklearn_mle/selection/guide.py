"""A quick fit that stands for all the families of one kind, and lends them its start.

The location is fitted with a constant noise, which for y or its log takes one Gram matrix. The
scale and shape are then fitted around it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block, Rows
from ..data.threads import quiet_blas
from ..families import Family
from ..fitting.coordinates import Coordinates
from ..fitting.problem import Problem
from ..fitting.ridges import precision
from ..fitting.scoring import Estimate, Scoring, typical_noise
from ..fitting.search import Search
from ..fitting.start import Scales, best_start
from ..terms.priors import EFFECTS
from .pairs import Scores

#: With fewer rows than this for each plain column, left-out predictions need a ridge.
_ROWS_EACH = 3
#: This ridge expects slopes of about thirty times their unit.
_WEAK_SMOOTHING = 1e-3


def _names(coordinates: Coordinates, index: int) -> list[Any]:
    """Return a name for each of a parameter's coordinates, which another model's may share."""
    plain, names = coordinates.plain[index], coordinates.problem.data.names
    of_terms = coordinates.bases[index].columns[len(plain.columns) :]
    return [*range(plain.size), *(names[column] for column in of_terms)]  # type: ignore[index]


def counterpart(guide: Family, family: Family, index: int) -> tuple[int, float] | None:
    """Return the guide's parameter that a family's follows, and by what factor on their links."""
    if not index:
        return 0, 1.0
    if index == family.noise and family.has_noise and guide.has_noise:
        own, other = (f.plain.noisier([0.0] * len(f.parameters), 1.0) for f in (family, guide))
        return guide.noise, float(own[index] / other[guide.noise])
    name = family.parameters[index]
    return (guide.parameters.index(name), 1.0) if name in guide.parameters else None


def _unshrunk(scoring: Scoring) -> Estimate:
    """Return a start at which the location's straight slopes are all but free.

    From a strong ridge, the updates never find a y that follows the difference of two like columns.
    """
    start, groups = scoring.start(), scoring.coordinates.groups[0]
    ridges = list(start.ridges)
    first = sum(ridge.part.start == 0 for ridge in ridges) - len(groups)
    for place, group in enumerate(groups, first):
        if group.smoothing == "auto" and group.role == EFFECTS.role:
            ridges[place] = ridges[place]._replace(smoothing=_WEAK_SMOOTHING)
    return start._replace(ridges=ridges)


@dataclass(frozen=True)
class Guide:
    """A model's location under a constant noise."""

    scoring: Scoring
    estimate: Estimate

    @classmethod
    def of(cls, problem: Problem, earlier: "Guide | None" = None) -> "Guide":
        """Fit the location. An ``earlier`` guide lends what it can of its start."""
        is_crowded = problem.data.training.n_rows < _ROWS_EACH * len(problem.columns[0])
        if problem.l1_ratio or (is_crowded and not problem.smoothings[0]):
            problem = replace(problem, smoothings=["auto", *problem.smoothings[1:]], l1_ratio=0.0)
        problem = replace(problem, start=(start := earlier.lend if earlier else _unshrunk))
        with quiet_blas(problem.data.rows.n_rows * problem.data.rows.n_columns):
            scoring = Scoring(Search(Coordinates(problem)))
            return cls(scoring, scoring.location(start(scoring)))

    @property
    def family(self) -> Family:
        return self.scoring.coordinates.family

    @property
    def scales(self) -> Scales:
        return self.scoring.coordinates.scales

    @cached_property
    def is_exact(self) -> bool:
        """Whether the location leaves no noise."""
        return self.scoring.is_exact(self.estimate)

    @cached_property
    def _location_left_out(self) -> tuple[Array, Block]:
        return self.scoring.left_out(self.estimate, [0])

    @cached_property
    def whole(self) -> Estimate:
        """The estimate with the scale and shape fitted too."""
        return self.scoring.around(self.estimate, self._location_left_out[0])

    @cached_property
    def left_out(self) -> Block:
        """The rows, with the parameters that the other rows give them in the place of X."""
        first = self._location_left_out[1]
        eta = first.X + self.scoring.coordinates.origin
        if self.scoring.scale_shape:
            eta = np.hstack([eta, self.scoring.left_out(self.whole, self.scoring.scale_shape)[1].X])
        y = self.family.shift(first.y, -self.scoring.coordinates.origin)
        return first._replace(X=eta, y=y)

    def scores(self, coded: Rows) -> Scores:
        """Return the location's scores, with the rows that this guide's were expanded from."""
        likelihood = self.scoring.likelihood
        raw = likelihood.to_raw(self.estimate.coefficients)

        def of_block(block: Block) -> list[Array]:
            eta = likelihood.predictor.at(block.X, raw).eta
            return [likelihood.family.derivatives(block.y, eta, 1).score[0]]

        score = np.concatenate(likelihood.rows.sum(of_block))
        X, weight = map(np.concatenate, zip(*coded.sum(lambda b: [(b.X, b.weighted(1.0))])))
        each = weight if self.scoring.search.training.weighting == "relative" else 1.0
        return Scores(X.astype(np.float64), weight * score, weight * each * score**2)

    def effective_dfs(self) -> dict[str, float]:
        """Return each of the location's columns' share of its effective degrees of freedom."""
        names = _names(self.scoring.coordinates, 0)
        return dict(zip(names, self.estimate.smoothed[0].effective_df.tolist()))

    def deviations(self) -> dict[str, float]:
        """Return the prior deviation on each of the columns of the location's terms."""
        coordinates = self.scoring.coordinates
        prior = precision(self.estimate.ridges, len(coordinates.owners))
        return {n: p**-0.5 for n, p in zip(_names(coordinates, 0), prior) if p}

    def lend(self, scoring: Scoring, whole: bool = False) -> Estimate:
        """Return a start for another family, other terms or other rows.

        On another link, the location and its noise keep their shares of the variance.
        """
        own, other = self.scoring.coordinates, scoring.coordinates
        family, source = other.family, self.whole if whole else self.estimate
        stretch, centre = 1.0, own.scales.centre
        if _scale_of(family) != _scale_of(self.family):
            stretch, centre = other.scales.deviation / own.scales.deviation, other.scales.centre
        cold, prior = scoring.start(), precision(source.ridges, len(own.owners))
        coefficients, ridges = np.zeros(len(other.owners)), list(cold.ridges)
        for index, part in enumerate(other.parts if whole else other.parts[:1]):
            if (found := counterpart(self.family, family, index)) is None:
                continue
            theirs, factor = own.parts[found[0]], found[1] if index else stretch
            places = {name: place for place, name in enumerate(_names(own, found[0]))}
            where = np.array([places.get(name, -1) for name in _names(other, index)], int)
            coefficients[part] = np.where(
                where >= 0, factor * source.coefficients[theirs][where], 0
            )
            for place, ridge in enumerate(ridges):
                known = where[ridge.penalised].max() if ridge.part == part else -1
                if ridge.automatic and known >= 0 and (value := prior[theirs][known]):
                    ridges[place] = ridge._replace(smoothing=value * (ridge.unit / factor) ** 2)
        if self.is_exact:  # rounding would decide any further update
            ridges = [ridge._replace(automatic=False) for ridge in ridges]
        if other.problem.fit_intercept:
            coefficients[0] += stretch * (own.origin - own.scales.centre) + centre - other.origin
        typical = [own.scales.centre, *self.estimate.coefficients[own.intercepts]]
        noise = np.fmax(stretch * typical_noise(self.family, typical), other.scales.floor)
        # The guide's own shape may not suit rows that it did not see.
        afresh = coefficients.copy()
        afresh[other.intercepts] = family.starts(centre, float(noise))[0]
        starts = [afresh, cold.coefficients]
        if family.plain == self.family.plain:
            coefficients[other.intercepts] = source.coefficients[own.intercepts]
            starts.insert(0, coefficients)
        return Estimate(best_start(scoring.likelihood, starts), ridges)


def _scale_of(family: Family) -> str:
    return (
        "log" if family.plain.log_scale and family.links == family.plain.links else family.links[0]
    )
