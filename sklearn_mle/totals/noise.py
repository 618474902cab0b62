"""Draws of a sum of independent rows.

A row is slight if it is small beside its group's sum. The slight rows are drawn together, from
their total mean and variance.
"""

import numpy as np
from scipy import special

from .._typing import Array, Eta
from ..distributions.mixture import one_member
from ..distributions.recalibrated import Calibration, Recalibrated
from ..families import Family
from .scenarios import stratified

#: A slight row has under this share of its group's variance.
_SLIGHT_SHARE = 0.05
#: A row's reach is how far from its mean it lies, at this level of either tail.
_FAR_LEVEL = 1e-7
#: A slight row's reach is under so many of its group's standard deviations.
_SLIGHT_REACH = 3.0
#: A variance within this share of its mean is taken for a Poisson's.
_POISSON_ROUNDING = 1e-9


def describe_noise(family: Family, eta: Eta, calibration: Calibration | None) -> Array:
    """Return each row's variance and reach, and two effects of the calibration on it.

    Those are the move of the mean, in the family's own deviations, and the factor on the variance.
    """
    ones = np.ones(len(eta[0]))
    if family.variance(eta) is None:
        return np.outer([np.inf, np.inf, 0, 1], ones)
    own = one_member(family, eta)
    rows = own if calibration is None else Recalibrated(own, calibration)
    mean, variance, ends = rows.mean(), rows.var(), rows.ppf([_FAR_LEVEL, 1 - _FAR_LEVEL])
    move, factor = (mean - own.mean()) / own.std(), variance / own.var()
    changes = np.where(np.isfinite(move * factor), [move, factor], [[0], [1]])
    return np.array([variance, np.abs(ends.T - mean).max(axis=0), *changes])


def are_slight(variances: Array, reaches: Array, codes: Array) -> Array:
    """Mark the rows whose sum is well described by its mean and variance."""
    finite = np.isfinite(variances)
    whole = np.bincount(codes, np.where(finite, variances, 0))[codes]
    return (variances < _SLIGHT_SHARE * whole) & (reaches < _SLIGHT_REACH * np.sqrt(whole))


def matched_draws(
    family: Family, mean: Array, variance: Array, random: np.random.Generator
) -> Array:
    """Draw sums with these moments, from a distribution that has the family's kind of values.

    That is a normal, a gamma, or for counts a negative binomial, Poisson or binomial.
    """
    result, varies = mean.copy(), variance > 0
    levels = stratified(random, *mean.shape)[varies]
    mean, variance = mean[varies], variance[varies]
    if family.support[0] < 0 or any(level % 1 for level in family.levels):
        result[varies] = mean + np.sqrt(variance) * special.ndtri(levels)
    elif family.kind != "discrete":
        result[varies] = special.gammaincinv(mean**2 / variance, levels) * variance / mean
    else:
        excess = variance / mean - 1
        scale = np.maximum(np.abs(excess), _POISSON_ROUNDING)
        counts = random.poisson(random.gamma(mean / scale, scale))
        under = excess < -_POISSON_ROUNDING  # underdispersed, so binomial
        trials = np.ceil(mean[under] / scale[under] * (1 - _POISSON_ROUNDING))
        counts[under] = random.binomial(trials.astype(int), np.minimum(mean[under] / trials, 1))
        result[varies] = counts
    return result
