"""Weigh the learners by their held-out predictions (Breiman, 1996).

As with networks, the readable model is the answer unless the held-out rows show a real gain.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, stats

from .._typing import Array, Eta
from ..data.sample import effective_size
from ..distributions.mixture import one_member
from ..exceptions import DataWarning
from ..guards.recalibration import RankCounts, can_recalibrate, fit_calibration, with_calibration
from .held_out import HeldOut
from .learners import CrossFit, CrossFitter
from .link import deviation, on_link, slope
from .model import Boosted, Learner, moved_distribution, with_moves
from .noise import fit_noise

#: In standard errors: the least weight of a learner, the least gain of the whole correction, which
#: is judged on the rows that weighed it, and the most that the mean may lose.
_LEAST_WEIGHT, _LEAST_GAIN, _MOST_LOSS = 1.0, 2.0, 1.0
#: A gain is counted from this share of the pinball loss, or from this much log-likelihood a row.
_NEGLIGIBLE = 0.001
#: The levels at which quantiles are scored.
_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
#: A frozen model has seen the rows if they ask for this much of it, by so many standard errors, or
#: if it leaves under this share of the readable model's squared error.
_SEEN_WEIGHT, _SEEN_ERRORS, _SEEN_SHARE = 1.05, 3.0, 1e-4


def _weights_in_y(held_out: HeldOut) -> Array:
    """Return the weights by which squared residuals stand for a loss in y's own units."""
    if not held_out.is_measured:
        return held_out.weight * held_out.information
    eta = held_out.given(held_out.eta)
    noise = deviation(held_out.family, eta)
    weight = np.abs(slope(held_out.family, eta)) / np.hypot(noise, np.nanmedian(noise) / 2)
    return held_out.weight * np.where(np.isfinite(weight), weight, 0)


def _standard_gain(gains: Array, weight: Array) -> float:
    """Return the mean of some rows' gains, in standard errors."""
    mean = np.average(gains, weights=weight)
    variance = np.average((gains - mean) ** 2, weights=weight) / effective_size(weight)
    return float(mean / np.sqrt(variance)) if variance else 0.0


def _centred(held_out: HeldOut, moves: Array) -> tuple[Array, Array]:
    """Return the learners' moves as columns and the residuals, centred and weighted."""
    weight = _weights_in_y(held_out)
    table = np.column_stack([*moves, held_out.residuals])
    table = (table - np.average(table, 0, weight)) * np.sqrt(weight / weight.sum())[:, None]
    table /= np.linalg.norm(table[:, -1]) or 1.0
    return table[:, :-1], table[:, -1]


def _slope_and_error(column: Array, residuals: Array) -> tuple[float, float]:
    """Return a slope through the origin, and its robust standard error."""
    size = column @ column or np.inf
    estimate = column @ residuals / size
    return estimate, np.linalg.norm(column * (residuals - estimate * column)) / size


def warn_if_seen(held_out: HeldOut, name: str, move: Array) -> None:
    """Warn of a frozen model that follows these rows' noise.

    On new rows a model's departures from another are at best right. On its training rows they hold
    a share of each residual, so that still larger ones would fit better. That is tested in ranks
    too, since a few rows that the model misses badly can hide it.
    """
    columns, residuals = _centred(held_out, move[None])
    moves, residuals = (each[held_out.weight > 0] for each in (columns[:, 0], residuals))
    values = np.array([moves, residuals - _SEEN_WEIGHT * moves])
    ranks = stats.rankdata(values, axis=1) - (len(moves) + 1) / 2
    excesses, errors = np.transpose([_slope_and_error(*values), _slope_and_error(*ranks)])
    is_exact = np.sum((residuals - moves) ** 2) < _SEEN_SHARE * (residuals @ residuals)
    if is_exact or (excesses > _SEEN_ERRORS * errors).any():
        warnings.warn(
            f"The frozen learner {name!r} seems to have been fitted to these rows, since it "
            "follows their noise. Intervals would be too narrow. Pass rows that it has not seen, "
            "or pass it unfrozen, so that it is cross-fitted.",
            DataWarning,
            stacklevel=2,
        )


def _learner_weights(held_out: HeldOut, moves: Array) -> Array:
    """Return least-squares weights, having dropped those that are within chance of zero.

    None is over 1, which would carry a learner's boldest predictions past any y.
    """
    columns, residuals = _centred(held_out, moves)
    weights, kept = np.zeros(len(moves)), np.flatnonzero(columns.any(axis=0))
    while kept.size:
        found = optimize.lsq_linear(columns[:, kept], residuals, (0, 1), "bvls").x
        left = residuals - columns[:, kept] @ found
        parts = [_slope_and_error(c, left + w * c)[1] for c, w in zip(columns[:, kept].T, found)]
        strengths = found / np.maximum(parts, np.finfo(float).tiny)
        if strengths.min() > _LEAST_WEIGHT:
            weights[kept] = found
            break
        kept = np.delete(kept, strengths.argmin())
    return weights


def _losses(held_out: HeldOut, eta: Eta) -> Array:
    """Return each row's loss as a distribution, and as a mean: in y's units where y is a value."""
    family, recorded, y = held_out.family, held_out.recorded, held_out.block.y
    if not held_out.model.response.complete:
        return -np.array([recorded.log_density(y, eta)] * 2)
    values, given = recorded.representative(y), held_out.given(eta)
    squares = (values - family.prediction(given)) ** 2
    if not held_out.is_measured:  # so that quantiles may be too coarse to move
        return np.array([-recorded.log_density(y, eta), squares])
    errors = values[:, None] - one_member(family, given).ppf(_LEVELS)
    return np.array([np.maximum(_LEVELS * errors, (_LEVELS - 1) * errors).mean(axis=1), squares])


def stack(model: Boosted, fitter: CrossFitter, fits: Sequence[CrossFit]) -> Boosted:
    """Return the model with these learners and a new noise, or as it is if they gain nothing."""
    held_out = fitter.held_out
    family, weight, unseen = held_out.family, held_out.weight, held_out.given(held_out.unseen)
    moves = np.array([own.as_step(values, model.response, unseen) for own, values in fits])
    moves = moves.reshape(len(fits), len(weight)) * (weight > 0)
    weights = _learner_weights(held_out, moves) if fits else np.empty(0)
    learners = [replace(own, weight=float(w)) for (own, _), w in zip(fits, weights) if w]
    moves, move = moves[weights > 0], weights @ moves
    intercept, noise, growth = fit_noise(fitter, moves, move)

    move = on_link(model.response, move) + intercept
    eta = with_moves(family, held_out.eta, move, growth)
    before, after = _losses(held_out, held_out.eta), _losses(held_out, eta)
    gains = np.nan_to_num(before - after)
    gains[0] -= _NEGLIGIBLE * (np.average(before[0], weights=weight) if held_out.is_measured else 1)
    gain, mean_gain = (_standard_gain(each, weight) for each in gains)
    if not (gain > _LEAST_GAIN and mean_gain > -_MOST_LOSS):
        return model
    error = np.sqrt((weight @ after[1]) / (weight @ before[1]))
    note = _describe(learners, error if model.response.complete else None)
    model = replace(
        model, learners=learners, intercept=float(intercept), noise=noise, notes=(note,)
    )
    if not can_recalibrate(model.response, model.training):
        return model
    distribution, lacking = held_out.distribution()
    distribution = moved_distribution(distribution, lacking + move, growth)
    ranks = RankCounts.of(distribution, held_out.recorded.bounds(held_out.block.y), weight)
    return with_calibration(model, fit_calibration(ranks, family, model.training.weighting))


def _describe(learners: Sequence[Learner], error: float | None) -> str:
    listed = ", ".join(f"{learner.name} {learner.weight:.2f}" for learner in learners)
    if not learners:
        return "No learner improves on the readable model's mean, but its noise is fitted again."
    gain = "" if error is None else f" On held-out rows, the RMSE is {error:.1%} of that model's."
    return f"Learners are added to the readable model, with the weights: {listed}.{gain}"
