"""Try a family cheaply, with another fit's linear predictors for X, and check a full fit."""

from dataclasses import replace
from math import ceil

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..fitting.coordinates import Coordinates
from ..fitting.likelihood import Likelihood
from ..fitting.method import ML
from ..fitting.newton import ROUGH, Penalty, minimise
from ..fitting.outcome import collapsed
from ..fitting.policy import regular_ranges
from ..fitting.problem import Data, Fit, Problem
from ..fitting.start import best_start
from ..posterior.coefficients import Posterior
from ..stopping import Stopping, never_stop
from .support import Support

#: Families are screened on at most so many rows.
_MOST_ROWS = 10_000
#: An error below this share of y's range is none.
_EXACT = 1e-6
#: A rough fit stops when about 2 of deviance is left to gain, and takes that from its quadratic.
_STOPPING = Stopping(tol=2.0, max_iter=25)
#: The penalty for a predictive mean far outside the data. A few dozen rows seldom favour a family
#: by so much, while many rows from a tail that has no mean easily do.
_ABSURD_MEAN = 50.0
#: A total that is within so many standard errors of y's is not penalised.
_CHANCE_ERROR = 3.0


def predictors(data: Data, guide: Fit) -> Block:
    """Return some of the rows, with the guide's parameters, on their links, in the place of X."""
    model, step = guide.model, ceil(data.rows.n_rows / _MOST_ROWS)

    def of_block(block: Block) -> list[tuple[Array, Array, Array]]:
        block = block.take(np.arange(0, len(block.y), step)) if step > 1 else block
        return [(model.map(model.members, block.X, 1)[:, 0].T, block.y, block.weighted(1.0))]

    return Block(*map(np.concatenate, zip(*data.rows.sum(of_block))))


def is_exact(data: Data, fit: Fit) -> bool:
    """Return whether a fit's predictions are y itself."""
    rows, family = predictors(data, fit), data.response.recorded
    y = family.representative(rows.y)
    errors = family.prediction(list(rows.X.T)) - y
    return bool(np.abs(errors).max() <= _EXACT * (np.ptp(y) or np.abs(y).max() or 1))


def mean_penalty(data: Data, fit: Fit, support: Support) -> float:
    """Return what a fit's criterion gains for means that the data contradict.

    A likelihood hardly sees the far tail, on which the mean of a skewed family depends.
    """
    model = fit.model
    assert isinstance(model, Posterior)
    # Incomplete records may not show y's range.
    if model.covariance.withheld or not data.response.complete:
        return 0.0
    penalty = _ABSURD_MEAN * _has_absurd_mean(data, model, support)
    if model.response.family.log_scale and support.high > 0:
        penalty += data.training.total * _log_error_of_total(data, model) ** 2
    return penalty


def _has_absurd_mean(data: Data, model: Posterior, support: Support) -> bool:
    """Return whether some row's predictive mean is further outside y's range than that is wide.

    On few rows the noise is so uncertain that a lognormal with sound intervals can reach 1e20.
    """
    width = support.high - support.low
    low, high = support.low - width, support.high + width

    def any_outside(block: Block) -> bool:
        means = model.distribution(block.X, 1).mean()
        return not ((low <= means) & (means <= high)).all()

    return bool(data.rows.sum(any_outside))


def _log_error_of_total(data: Data, model: Posterior) -> float:
    """Return the log of the predictions' total, over the nearest that y's could be by chance."""

    def sums(block: Block) -> float:
        eta = model.given(block.X, 1)
        return block.weighted(model.response.family.prediction(eta)[0]).sum()

    (_, mean, mean_square), total = data.training.fingerprint, data.training.total
    predicted = data.rows.sum(sums) / total
    margin = _CHANCE_ERROR * np.sqrt(max(mean_square - mean**2, 0) / total)
    return float(np.log(predicted / np.clip(predicted, mean - margin, mean + margin)))


def rough_fit(data: Data, modelled: list[int]) -> tuple[float, int]:
    """Return the log-likelihood and the size of a fit in which those parameters follow X.

    A fit whose noise collapses has no likelihood. Nor has one that sets its own upper limit to y,
    which would call the next record value impossible.
    """
    count, columns = len(data.response.family.parameters), np.arange(data.rows.n_columns)
    problem = Problem(
        data=data,
        columns=[columns if index in modelled else columns[:0] for index in range(count)],
        offsets=(),
        fit_intercept=True,
        method=ML,
        smoothings=[0.0] * count,
        extrapolation_limit=None,
        max_iter=None,
        tol=None,
        progress=never_stop,
    )
    coordinates = Coordinates(problem)
    plain, family, starts = coordinates.likelihood, coordinates.family, coordinates.starts()
    start = starts[0] if family.unconstrained else best_start(plain, starts)
    soft_bounded = replace(
        plain, family=coordinates.scales.soft_bounded(family, coordinates.shape_bounds())
    )
    point = minimise(soft_bounded, Penalty(0 * start), start, _STOPPING, stages=ROUGH).point
    failed = point.value == np.inf or collapsed(soft_bounded.family, point)
    if failed or _has_upper_limit(plain, point.coefficients):
        return -np.inf, len(start)
    return data.training.constant - point.value, len(start)


def _has_upper_limit(likelihood: Likelihood, coefficients: Array) -> bool:
    family, raw = likelihood.family, likelihood.to_raw(coefficients)

    def has_an_end(block: Block) -> bool:
        plain, eta = family.underlying(block.y, likelihood.predictor.at(block.X, raw).eta)
        end = plain.quantile(np.ones(1), eta)
        return end is not None and bool(np.isfinite(end).any())

    return bool(regular_ranges(family)) and likelihood.rows.sum(has_an_end)
