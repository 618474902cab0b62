"""Turn a normal uncertainty about a family's parameters into a small mixture."""

from functools import cache

import numpy as np
from scipy import special

from .._typing import Array, Eta
from ..distributions import Mixture
from ..families import Family, Poisson, StudentT

#: Each row's covariance of two parameters on the link scale, keyed by (i, j) with i <= j.
Covariance = dict[tuple[int, int], Array]

# Past these variances a normal approximation on the link scale has no meaning. For log sigma the
# second means 2.5 degrees of freedom.
_MOST_FIRST, _MOST_LATER = 2.0, 0.2


def student(eta: Eta, covariance: Covariance, inflation: float, df: float | None) -> Mixture:
    """Return the normal family's predictive distribution, which is exact for least squares."""
    log_scale = 0.5 * np.log((np.exp(2 * eta[1]) + covariance[0, 0]) * inflation**2)
    log_df = np.log(df or 0.5 / np.clip(covariance[1, 1], 1e-15, _MOST_LATER))
    return Mixture(StudentT(), [np.atleast_2d(values) for values in (eta[0], log_scale, log_df)])


@cache
def _nodes(count: int, spread: int) -> tuple[Array, Array]:
    """Return a few points and weights with a standard normal's mean and variance."""
    if count == 1:
        nodes, weights = (np.roll(values, 3) for values in special.roots_hermitenorm(5))
        nodes = nodes[:, None]
    elif count == 2:
        angles = np.arange(6) * np.pi / 3 + np.pi / 12
        nodes = np.vstack([[0, 0], 2 * np.column_stack([np.cos(angles), np.sin(angles)])])
        weights = np.append(6, np.ones(6))
    else:
        nodes = np.sqrt(count) * np.vstack([np.eye(count), -np.eye(count)])[::-1]
        weights = np.ones(2 * count)
    if spread:  # few rows leave a long tail of large noise, about as in a chi-squared on 10 df
        nodes = np.vstack([nodes, 5 * spread * np.eye(count)[1]])
        weights = np.append(weights, 3e-4 * weights.sum())
    weights = weights / weights.sum()
    nodes = nodes - weights @ nodes
    return nodes / np.sqrt(weights @ nodes**2), weights


def mixture(family: Family, eta: Eta, covariance: Covariance) -> Mixture:
    """Place a mixture's components so that they have each row's covariance of the parameters."""
    count, variance = len(eta), covariance[0, 0]
    wanted = variance if family.links[0] == "identity" else np.minimum(variance, _MOST_FIRST)
    # Components further apart than the noise would make a row of spikes. So the first parameter's
    # variance past that point goes into their own spread; a Poisson takes all of it, exactly.
    if isinstance(family, Poisson):
        family, eta = family.widened(eta, wanted)
        return Mixture(family, [np.atleast_2d(values) for values in eta])
    spanned = wanted
    if family.spread or family.widens:
        spanned = np.fmin(wanted, 0.5 / family.information(eta[0], eta)[0])
    # A dispersion or precision is the square of a scale, so its log has four times the variance.
    most = [spanned, _MOST_LATER * 4 / (family.sensitivity or 1) ** 2, *[_MOST_LATER] * count]
    if family.links[1:2] == ("identity",):
        most[1] = np.inf

    nodes, weights = _nodes(count, family.spread)
    root: Covariance = {}
    components: list[Array] = []
    # Cholesky's steps, last parameter first, so that constant parameters stay shared by the rows.
    for i in reversed(range(count)):
        for j in reversed(range(i, count)):
            rest = covariance[i, j] - sum(root[i, k] * root[j, k] for k in range(j + 1, count))
            root[i, j] = np.sqrt(np.maximum(rest, 0)) if i == j else rest / (root[j, j] + 1e-300)
        shrink = np.sqrt(np.minimum(most[i] / np.maximum(covariance[i, i], 1e-100), 1))
        moves = sum(nodes[:, [j]] * root[i, j] for j in range(i, count))
        components.insert(0, eta[i] + shrink * moves)
    if (wanted > spanned).any():
        return Mixture(*family.widened(components, wanted - spanned), weights)
    return Mixture(family, components, weights)
