"""Score a family on a guide's left-out predictions, at the cost of fitting its intercepts.

The score is the log of a product of errors in y's units, one for the distribution and two for its
mean. So no family is charged for anything but what it gets wrong.

The first is the log score. It takes the probability of each value's cell, which reaches half way to
the neighbouring values (Giesbrecht and Kempthorne, 1976). That compares counts, point masses and
densities alike, and gives a sharp density no reward for ties. The second is the root mean squared
error of the mean. The third is the relative error of the total, which noise would hide in that.

No slope on a left-out location is fitted: that falls as its own row's y rises, and would leak y.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from .._typing import Array, Eta
from ..data.response import Response
from ..data.rows import Block, Rows
from ..families import Family
from ..families.soft_bounds import SoftBounded
from ..families.tails import log_between
from ..fitting.likelihood import Likelihood
from ..fitting.newton import ROUGH, Penalty, minimise
from ..fitting.policy import is_least_squares, regular_ranges, shape_bounds
from ..fitting.scoring import typical_noise
from ..linalg.affine import Affine
from ..posterior.predictive import predictive
from ..stopping import Stopping
from ..terms.columns import Columns, Offset
from ..terms.predictor import LinearPredictor
from .guide import counterpart

#: The intercepts stop when this much deviance is left to gain.
_STOPPING = Stopping(tol=0.2, max_iter=25)
#: Values of y that agree to so many digits of their range are ties.
_DIGITS = 9
#: A new row's scale and shape are taken to be as uncertain as so many coefficients would make them.
_NOISE_DF = 6.0
#: The prior deviation of a location's distance from the mean, in units of the noise.
_SHIFT_DEVIATION = 0.5
#: A total that is off by this share is as bad as an error of the mean that is e times as large.
_TOTAL_UNIT = 0.1


@dataclass(frozen=True)
class _Given(Offset):
    """An offset on any parameter."""

    parameter: int = 0


class Score(NamedTuple):
    """How well a family predicts left-out rows."""

    #: Summed over the rows, so that it is on the scale of minus a log-likelihood.
    value: float
    #: That of each row's cell.
    log_probabilities: Array
    #: The number of intercepts and limits that were taken from these rows.
    size: int


def cells(y: Array) -> tuple[Array, Array]:
    """Return the ends of each value's cell."""
    unit = np.ptp(y) or abs(y[0]) or 1.0
    _, first, places = np.unique(((y - y.min()) / unit).round(_DIGITS), True, True)
    values = y[first]
    gaps = np.pad(np.diff(values), 1, "edge") if len(values) > 1 else np.full(2, unit)
    return (values - gaps[:-1] / 2)[places], (values + gaps[1:] / 2)[places]


@dataclass(frozen=True)
class Scorer:
    """A guide's response, and some rows whose X holds its left-out parameters."""

    response: Response
    rows: Block

    def with_constant_noise(self) -> Self:
        """Return it with every row's scale and shape at their means."""
        X = self.rows.X.copy()
        X[:, 1:] = X[:, 1:].mean(axis=0)
        return replace(self, rows=self.rows._replace(X=X))

    @cached_property
    def _y(self) -> Array:
        return self.response.recorded.representative(self.rows.y)

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        return cells(self._y)

    def _starts(self, family: Family) -> list[list[float]]:
        guide, (centre, *later) = self.response.recorded, np.median(self.rows.X, axis=0)
        if family.plain == guide.plain:
            return [later]
        return family.starts(centre, typical_noise(guide, [centre, *later]))

    def _following(self, family: Family, start: list[float]) -> Array:
        """Return a family's parameters as they follow the guide's, and then its centred noise."""
        guide, theirs = self.response.family.plain, self.rows.X.T
        eta = [theirs[0], *start]
        for index in range(1, len(eta)):
            if (found := counterpart(guide, family, index)) is not None:
                eta[index] = eta[index] + found[1] * (theirs[found[0]] - theirs[found[0]].mean())
        noise = np.zeros(1)
        if is_least_squares(guide) and family.plain != guide:
            noise = np.exp(theirs[1]) - np.exp(theirs[1]).mean()
        return np.column_stack(np.broadcast_arrays(*eta, noise))

    def _fitted(self, family: Family, X: Array) -> Eta | None:
        """Return those parameters, each moved by the constant that is most likely.

        A skewed family's location is further from the mean where there is more noise. So it may
        also move by a multiple of the noise.
        """
        count, none = X.shape[1] - 1, np.empty(0, int)
        terms = [Columns(0, np.array([count]), np.zeros(1))]
        terms += [Columns(index, none, none) for index in range(1, count)]
        predictor = LinearPredictor((*terms, *(_Given(k, parameter=k) for k in range(count))))
        bounded = SoftBounded(family, bounds) if (bounds := shape_bounds(family)) else family
        rows = Rows(X, self.rows.y, self.rows.weight, np.finfo(float).eps, 1)
        likelihood = Likelihood(bounded, predictor, rows, Affine(np.eye(count + 1))).prepared()
        deviations = [family.plain.shape_priors.get(name, np.inf) for name in family.parameters]
        precision = np.power([np.inf, _SHIFT_DEVIATION, *deviations[1:]], -2.0)
        penalty = Penalty(precision, precision * np.append([0, 0], X[:, 1:count].mean(axis=0)))
        point = minimise(likelihood, penalty, 0 * precision, _STOPPING, stages=ROUGH).point
        return predictor.at(X, point.coefficients).eta if point.value < np.inf else None

    def _log_probabilities(self, family: Family, eta: Eta) -> Array:
        """Return those of the records, with each exact value widened to its cell."""
        records, (plain, own) = self.rows.y, family.underlying(self.rows.y, eta)
        in_cell = log_between(lambda at, upper: plain.tail(at, own, upper, True), *self._cells)
        if self.response.complete:
            return in_cell
        widening = in_cell - plain.log_density(self._y, own)
        is_exact = np.equal(*family.bounds(records))
        return family.log_density(records, eta) + np.where(is_exact, widening, 0)

    def _means(self, family: Family, eta: Eta) -> Array:
        """Return the predictive means. A skewed family's grows with the doubt about its noise."""
        plain, own = family.underlying(self.rows.y, eta)
        if plain.mean_is_first or not plain.spread:
            return plain.mean(own) if plain.log_scale else plain.prediction(own)
        totals = [self.rows.weighted(each).sum() for each in family.information(self.rows.y, eta)]
        variances = [np.zeros(len(self._y)), *(np.full(1, _NOISE_DF / each) for each in totals[1:])]
        apart = dict.fromkeys(combinations(range(len(eta)), 2), np.zeros(1))
        return predictive(plain, own, variances, lambda _: apart).mean()

    def _log_error_of_mean(self, family: Family, eta: Eta) -> float:
        y, weight = self._y, self.rows.weighted(1.0)
        errors, rounding = self._means(family, eta) - y, np.spacing(np.abs(y).max())
        squares, unit = weight @ errors**2, _TOTAL_UNIT * (weight @ np.abs(y) or 1)
        # The total's squared error is its squared bias, and the sum of the rows' own.
        squared_bias = max((weight @ errors) ** 2 - squares, 0)
        return np.log(np.sqrt(squares / weight.sum()) + rounding) + squared_bias / unit**2

    @np.errstate(all="ignore")
    def score(self, candidate: Family) -> Score:
        """Return a family's score. It is infinite if the family would rule out a new record."""
        family, weight = replace(self.response, family=candidate).recorded, self.rows.weighted(1.0)
        limits = {*candidate.support} & {self._y.min(), self._y.max()} - {0}
        failure = Score(np.inf, np.zeros(len(weight)), len(family.parameters) + len(limits))
        fits = (self._fitted(family, self._following(family, s)) for s in self._starts(family))
        if (eta := next(filter(None, fits), None)) is None:
            return failure
        end = candidate.quantile(np.ones(1), eta) if regular_ranges(family) else None
        if end is not None and np.isfinite(end).any():
            return failure
        log_probabilities = self._log_probabilities(family, eta)
        # Leaving a row out of the intercepts too would cost about one for each (Stone, 1977).
        value = failure.size - weight @ log_probabilities
        if self.response.complete:
            value += weight.sum() * self._log_error_of_mean(family, eta)
        return (
            Score(float(value), log_probabilities, failure.size) if np.isfinite(value) else failure
        )
