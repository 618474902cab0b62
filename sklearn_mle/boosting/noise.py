"""Fit the noise again, to what the learners leave of the held-out residuals."""

import numpy as np
from scipy import optimize

from .._typing import Array, Eta
from ..families.differences import moved
from .held_out import HeldOut
from .learners import CrossFitter
from .link import deviation, on_link
from .model import Noise, noise_signs, with_moves

#: The prior deviation of the growth of the noise's log variance, for one deviation of each sign.
_NOISE_PRIOR = 0.25
#: A sign's deviation is taken to be at least this: on a log scale, or in units of the noise.
_LEAST_UNIT = 0.25
#: Signs, and the sizes of residuals that a forest sees, are held between these quantiles.
_KEPT_LEVELS = (0.01, 0.99)
#: Counts keep at least this share of their overdispersion.
_LEAST_EXCESS = 0.001


def _has_noise(held_out: HeldOut) -> bool:
    family, fixed = held_out.family, dict(held_out.model.response.fixed)
    return family.has_noise and family.noise not in fixed


def _fit_line(held_out: HeldOut, move: Array, signs: Array) -> tuple[float, Array]:
    """Return the location's intercept, and the noise's intercept and slopes in standard signs."""
    family, recorded, y = held_out.family, held_out.recorded, held_out.block.y
    weight, start = held_out.weight, moved(held_out.eta, {0: move})
    unit = np.nanmedian(deviation(family, held_out.given(start))) if family.location else 1.0
    design = np.column_stack([np.ones(len(y)), signs])[:, : signs.shape[1] + _has_noise(held_out)]
    precision = np.r_[0, 0, np.full(signs.shape[1], _NOISE_PRIOR**-2)][: 1 + design.shape[1]]
    rate = family.noisier(np.zeros(len(start)), 1.0)[family.noise] if design.size else 0.0

    def loss(values: Array) -> tuple[float, Array]:
        eta = with_moves(family, start, unit * values[0], design @ values[1:])
        value, scores, _ = recorded.derivatives(y, eta, 1)
        noise = rate * (weight * scores[family.noise]) @ design if design.size else []
        gradient = precision * values - np.append(unit * np.sum(weight * scores[0]), noise)
        total = precision @ values**2 / 2 - weight @ (value - baseline)
        return np.nan_to_num(total / weight.sum(), nan=np.inf), gradient / weight.sum()

    baseline = recorded.derivatives(y, start, 0).value
    best = optimize.minimize(loss, np.zeros(len(precision)), jac=True, method="BFGS").x
    return unit * best[0], best[1:] if design.size else np.zeros(1)


def _overdispersion_left(held_out: HeldOut, move: Array) -> float:
    """Return the log of the share of the counts' excess variance that a move leaves."""
    recorded, y = held_out.recorded, held_out.block.y

    def excess(eta: Eta) -> float:
        squares = recorded.derivatives(y, eta, 1).score[0] ** 2 / recorded.first_information(y, eta)
        return held_out.weight @ np.nan_to_num(squares - 1)

    share = excess(moved(held_out.eta, {0: move})) / excess(held_out.eta)
    return float(np.log(np.clip(share, _LEAST_EXCESS, 1)))


def fit_noise(fitter: CrossFitter, steps: Array, step: Array) -> tuple[float, Noise, Array]:
    """Return the location's intercept, the new noise, and each held-out row's growth of it.

    The learners expect these ``steps`` of the working residuals, whose weighted sum is ``step``.
    """
    held_out, count = fitter.held_out, len(step)
    family, tested = held_out.family, held_out.weight > 0
    move = on_link(held_out.model.response, step)
    # Where the noise is part of the mean, one that varied could turn a monotone prediction back.
    if not _has_noise(held_out) or (fitter.inputs.signs.any() and not family.mean_is_first):
        intercept, (growth,) = _fit_line(held_out, move, np.empty((count, 0)))
        if getattr(held_out.model, "overdispersion", None):
            growth = _overdispersion_left(held_out, move + intercept)
        return intercept, Noise(growth), np.full(count, growth)
    forest, sizes, residuals = [], None, np.abs(held_out.residuals - step)
    if fitter.inputs.columns.size and tested.all() and residuals.any():
        kept = np.quantile(residuals[residuals > 0], _KEPT_LEVELS)
        learner, sizes = fitter.sizes(residuals.clip(*kept))
        forest = learner.fits
    eta = held_out.given(held_out.unseen)
    location = fitter.inputs.less_offsets(held_out.block.X, eta[0])
    signs = np.nan_to_num(noise_signs(family, eta, steps, step, location, sizes))
    limits = np.quantile(signs[tested], _KEPT_LEVELS, axis=0)
    signs = signs.clip(*limits)
    # A left-out parameter tells a little of its own row's y. If that is all of its variation, it
    # must not be magnified.
    natural = np.append(np.nanmedian(deviation(family, eta)), np.ones(signs.shape[1] - 1))
    centres = signs[tested].mean(axis=0)
    units = np.hypot(signs[tested].std(axis=0), _LEAST_UNIT * natural)
    intercept, line = _fit_line(held_out, move, (signs - centres) / units)
    slopes = line[1:] / units
    noise = Noise(float(line[0] - centres @ slopes), slopes, limits, forest)
    return intercept, noise, noise.growth(signs)
