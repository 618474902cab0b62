"""Give a model's predictions the shape that its left-out ranks have.

The normal scores of those ranks are fitted by a transformation model (Hothorn, Möst and Bühlmann,
2018): an increasing map takes them to a standard normal. The map's log slope has a normal prior
about the identity's, whose size is chosen by marginal likelihood. So it departs from the family
only as far as the rows support. A count, a point mass or a censored value has a range of ranks,
and enters by that range's probability. The coefficients stay.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from .._typing import Array
from ..data.response import Response
from ..data.rows import Block, Rows
from ..data.training import Training
from ..distributions import Distribution
from ..distributions.recalibrated import IDENTITY, Calibration, normal_scores
from ..families import Family
from ..families.observed import OPEN
from ..families.ordinal import Ordinal
from ..families.special import HALF_LOG_2PI
from ..families.tails import just_below, normal_log_between
from ..fitting.leave_one_out import left_out_rows
from ..fitting.likelihood import Point
from ..fitting.method import Guard
from ..fitting.newton import Penalty, newton
from ..posterior.coefficients import Posterior
from ..posterior.covariance import Draws
from ..stopping import Stopping

#: The map's knots, in normal scores.
_POSITIVE_KNOTS = np.array([0.3, 0.7, 1.2, 1.8, 2.5, 3.2, 4, 6, 10, 16, 32])
_KNOTS = np.r_[-_POSITIVE_KNOTS[::-1], 0, _POSITIVE_KNOTS]
#: A tail that is already heavier than a normal's is only shifted beyond this score. To stretch it
#: could leave y with no mean.
_REACH = 4.0
#: Scores are counted between these edges, so that no rows need be gathered. The ends are open.
_OPEN = 1e6
_EDGES = np.r_[-_OPEN, np.sinh(np.linspace(-1, 1, 301) * np.arcsinh(_KNOTS[-1])), _OPEN]
#: Under this many rows, the chance of a next row beyond them all is worth allowing for.
_FEW_ROWS = 150
#: Half a row far out on each side: though no row was an outlier, the next could be.
_LOW, _HIGH = _EDGES.searchsorted([-3.5, 3.5])
_NEXT_OUTLIER = sparse.csr_array(
    ([0.5, 0.5], ([0, _HIGH], [_LOW, len(_EDGES) - 1])), (len(_EDGES),) * 2
)
#: A flexible model's spread may be so many times too small for one row.
OUTLIER_SPREAD = 4.0
#: The sizes of prior that are tried: about the deviation of the map's log slope.
_PRIOR_SIZES = (0.04, 0.08, 0.16, 0.32, 0.64)
#: The prior deviation of the map's value at zero, as a share of that size.
_CENTRE_DEVIATION = 0.5
_STOPPING = Stopping(tol=1e-8, max_iter=200)
#: A map must make the ranks this much more likely than the identity does, as a log Bayes factor.
_LEAST_EVIDENCE = 1.0
#: Gauss-Hermite quadrature, for the mean of a recalibrated normal.
_NODES, _WEIGHTS = special.roots_hermitenorm(100)


def can_recalibrate(response: Response, training: Training) -> bool:
    """Return whether rows have ranks that tell of a shape. Rates, classes and levels do not."""
    family = response.family
    levelled = family.kind == "discrete" and (
        family.support[1] == 1 or isinstance(family.plain, Ordinal)
    )
    exposed = training.aggregated and (training.rates or training.total != training.n_rows)
    return response.truncation == OPEN and not (
        response.delayed or response.fixed or levelled or exposed
    )


class RankCounts(NamedTuple):
    """The weight of rows by the two `_EDGES` that their normal scores lie between."""

    weights: Any
    squared_weights: float

    @classmethod
    def of(cls, distribution: Distribution, bounds: tuple[Array, Array], weight: Array) -> Any:
        """Count rows, given their left-out distributions and the inclusive bounds of each y."""
        lower, upper = bounds
        high = low = normal_scores(distribution, upper)
        if (ranged := (lower < upper) | distribution._has_mass(lower)).any():
            below = normal_scores(distribution, just_below(lower, distribution.kind))
            low = np.where(ranged, below, high)
        known = ~np.isnan(low) & ~np.isnan(high) & (weight > 0)
        low, high, weight = low[known], high[known], weight[known]
        # A range goes to its nearest edges. If those are the same, it goes to the cell it is in.
        first, last = ((_EDGES[1:] + _EDGES[:-1]) / 2).searchsorted([low, high])
        last[high > _KNOTS[-1]], first[low < _KNOTS[0]] = len(_EDGES) - 1, 0
        cell = _EDGES[1:-1].searchsorted(high)
        ends = np.where(first < last, [first, last], [cell, cell + 1])
        return cls(
            sparse.csr_array((weight, tuple(ends)), (len(_EDGES),) * 2), float(weight @ weight)
        )


def _integrated_hats(scores: Array) -> Array:
    """Return the map's rise from zero to each score, for a unit slope at each knot alone."""
    hats = (Calibration(_KNOTS, slopes, 0.0) for slopes in np.eye(len(_KNOTS)))
    rises = np.column_stack([hat.apply(np.append(scores, 0))[0] for hat in hats])
    return rises[:-1] - rises[-1]


_RISES = _integrated_hats(_EDGES)


class _Transformation:
    """The likelihood of a map's value at zero, and of its log slope at each knot."""

    def __init__(self, counts: Any, family: Family) -> None:
        # A side may be stretched if its tail is a normal's, or if it ends.
        reach = np.where(family.gaussian | np.isfinite(family.support), np.inf, _REACH) * (-1, 1)
        first, last = _EDGES.searchsorted(reach).clip(1, len(_EDGES) - 2)
        counts = counts.tocoo()
        low = np.where(counts.row < first, 0, counts.row.clip(max=last))
        high = np.where(counts.col > last, len(_EDGES) - 1, counts.col.clip(min=first))
        self.weight, self.ends = counts.data, np.array([low, high])
        # The log slope walks at random from the centre outwards, partly alike on the two sides.
        distance, alike = np.arcsinh(np.abs(_KNOTS)), np.outer(_KNOTS, _KNOTS) > 0
        covariance = (1 + np.minimum.outer(distance, distance) * (1 + alike)) / 2
        free = (reach[0] < _KNOTS) & (reach[1] > _KNOTS)
        self.root = np.zeros((1 + len(_KNOTS), 1 + free.sum()))
        self.root[0, 0] = _CENTRE_DEVIATION
        self.root[1:, 1:][free] = np.linalg.cholesky(covariance[np.ix_(free, free)])

    def evaluate(self, coefficients: Array) -> Point:
        """Return minus the log-likelihood, its gradient, and its Gauss-Newton curvature."""
        root = self.root
        centre, slopes = root[0] @ coefficients, np.exp(root[1:] @ coefficients)
        ends = (centre + _RISES @ slopes)[self.ends]
        log_mass = normal_log_between(*ends)
        scores = np.exp(-(ends**2) / 2 - HALF_LOG_2PI - log_mass) * [[-1], [1]]
        moves = (root[0] + (_RISES * slopes) @ root[1:])[self.ends]
        gradients = np.einsum("en,enp->np", scores, moves)
        curvature = (gradients.T * self.weight) @ gradients
        for move, bend in zip(moves, ends * scores):
            curvature += (move.T * (self.weight * bend)) @ move
        value = -self.weight @ log_mass
        return Point(
            coefficients, np.inf if np.isnan(value) else value, -self.weight @ gradients, curvature
        )

    def information(self, coefficients: Array) -> Array:
        return self.evaluate(coefficients).curvature

    def fit(self, start: Point, size: float, far_slope: float) -> tuple[float, Calibration]:
        """Return Laplace's log marginal likelihood under a prior, and the most probable map.

        From `_REACH` outwards, where hardly a row lies, that is no steeper than ``far_slope``.
        """
        prior = Penalty(np.full(self.root.shape[1], size**-2))
        best = newton(self, prior, start, _STOPPING).point
        centre, *log_slopes = self.root @ best.coefficients
        slopes = np.exp(log_slopes).clip(max=np.where(abs(_KNOTS) < _REACH, np.inf, far_slope))
        found = Calibration(_KNOTS, slopes, float(centre + _RISES[1] @ slopes))
        volume = np.linalg.slogdet(size**2 * prior.curvature(best))[1] / 2
        return -prior.value(best) - volume, found


def fit_calibration(
    counts: RankCounts, family: Family, weighting: str, flexible: bool = False
) -> Calibration | None:
    """Return the map that some ranks call for, or None if they may well be uniform.

    Few rows cannot vouch for a family, and a ``flexible`` model's spread is now and then far too
    small. Those always get a map, which allows for one more row that lies far out. That says
    nothing of how far, so a flexible model's furthest tails also widen by `OUTLIER_SPREAD`.
    """
    weights, squared = counts
    if weighting == "relative" and squared:  # Kish's effective number of rows
        weights = weights * (weights.sum() / squared)
    doubted = flexible or weights.sum() < _FEW_ROWS
    model = _Transformation(weights + _NEXT_OUTLIER if doubted else weights, family)
    uniform = model.evaluate(np.zeros(model.root.shape[1]))
    far_slope = 1 / OUTLIER_SPREAD if flexible else np.inf
    evidence, maps = zip(*(model.fit(uniform, size, far_slope) for size in _PRIOR_SIZES))
    gain = special.logsumexp(evidence, b=1 / len(maps)) + uniform.value
    if not (doubted or gain > _LEAST_EVIDENCE):
        return None
    found = maps[np.argmax(evidence)]
    if not family.gaussian:
        return found
    # The mean stays what ``predict`` gives.
    return replace(found, knots=found.knots - _WEIGHTS @ found.invert(_NODES) / _WEIGHTS.sum())


def with_calibration(model: Any, calibration: Calibration | None) -> Any:
    """Return a model that has this calibration, and says so."""
    if calibration is None:
        return model
    low, high = special.ndtr(calibration.invert(special.ndtri([0.05, 0.95])))
    note = (
        "Predictions are recalibrated to left-out rows: a 90% interval runs between the family's "
        f"{low:.1%} and {high:.1%} points."
    )
    adjustments = (*model.adjustments, Guard.RECALIBRATION.value)
    return replace(
        model, calibration=calibration, notes=(*model.notes, note), adjustments=adjustments
    )


def _left_out_ranks(model: Posterior, block: Block) -> RankCounts:
    moments, possible, *_ = left_out_rows(model, block)
    bounds = model.response.recorded.bounds(block.y)
    return RankCounts.of(
        model.distribution(block.X, 1, moments), bounds, block.weighted(1.0) * possible
    )


def left_out_calibration(model: Posterior, rows: Rows) -> Calibration | None:
    """Return the map that a linear model's coded training rows call for, if any."""
    covariance, response, training = model.covariance, model.response, model.training
    is_normal = model.converged and not (covariance.withheld or isinstance(covariance, Draws))
    if not (is_normal and can_recalibrate(response, training)):
        return None
    ranks = rows.sum(partial(_left_out_ranks, replace(model, calibration=IDENTITY)))
    return fit_calibration(RankCounts(*ranks), response.family.plain, training.weighting)
