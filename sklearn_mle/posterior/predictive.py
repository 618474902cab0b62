"""Turn a normal uncertainty about a family's parameters into a predictive distribution.

In general that is a small mixture. Where the uncertainty is slight, one slightly noisier member of
the family gives the same probabilities to about 0.001, and its closed forms are many times quicker.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from ..distributions import Distribution, Mixture
from ..distributions.mixture import one_member
from ..distributions.piecewise import Piecewise
from ..families import Family, Normal, StudentT

#: Each row's covariance of two parameters on the link scale, keyed by (i, j) with i <= j.
RowCovariance = dict[tuple[int, int], Array]

#: Past these variances, of the location and of a scale or shape, a normal approximation on the
#: link scale has no meaning. For log sigma the second means 2.5 degrees of freedom.
_MOST_OF_LOCATION, _MOST_OF_SHAPE = 2.0, 0.2
#: A variance of log sigma below this would give Student's t more df than a float can tell apart.
_LEAST_OF_SCALE = 1e-15

#: A row whose variances sum to less than this share of its noise's gets one member, and from twice
#: as much the whole mixture. A typical share is the number of coefficients over that of the rows.
_SLIGHT = 0.002
#: The same for a model whose shape is only roughly known. Probabilities then move by about 0.002.
_SLIGHT_IF_ROUGH = 0.1
#: Components further apart than this share of the noise's variance would make a row of spikes.
_MOST_SPANNED = 0.5
#: A new level's effect takes these standard values. A share of its variance fills their gaps.
_NOVEL_NODES, _BETWEEN_NODES = np.linspace(-3.6, 3.6, 19), 0.03
#: Few rows leave a long tail of large noise, about as in a chi-squared on 10 df. One further node,
#: so many deviations out and with this weight, represents that tail.
_FAR_NODE, _FAR_WEIGHT = 5, 3e-4
#: These keep a parameter that is known exactly from causing a division by zero.
_TINY_PIVOT, _TINY_VARIANCE = 1e-300, 1e-100


def _log_scale(eta: Eta, variances: Eta, inflation: float) -> Values:
    """Return the log deviation of a normal's noise and of its mean's error together."""
    return 0.5 * np.log(np.exp(2 * eta[1]) + variances[0]) + np.log(inflation)


def student(eta: Eta, variances: Eta, inflation: float, df: float | None) -> Mixture:
    """Return the normal family's predictive distribution, which is exact for least squares."""
    # On df degrees of freedom, log sigma has a variance of about 1 / (2 df).
    log_df = np.log(df or 0.5 / variances[1].clip(_LEAST_OF_SCALE, _MOST_OF_SHAPE))
    return one_member(StudentT(), [eta[0], _log_scale(eta, variances, inflation), log_df])


def matched_normal(eta: Eta, variances: Eta, inflation: float) -> Mixture:
    """Return the normal with about `student`'s 90% interval, for a calibration to give it tails."""
    # To first order, a quantile of t is z (1 + (z^2 + 1) / (4 df)).
    widening = (special.ndtri(0.95) ** 2 + 1) / 2 * np.minimum(variances[1], _MOST_OF_SHAPE)
    return one_member(Normal(), [eta[0], _log_scale(eta, variances, inflation) + widening])


def predictive(
    family: Family,
    eta: Eta,
    variances: Eta,
    covariances: Callable[[Array | None], RowCovariance],
    novel: Values = 0.0,
    is_rough: bool = False,
) -> Distribution:
    """Return the predictive distribution of any family but the normal.

    ``covariances`` gives those between the parameters, for some rows or with None for all.
    ``novel`` is the variance of effects on the location that no training row has shown.
    Entries of ``eta`` past the family's parameters, such as numbers of trials, are known.
    """
    if family.conjugate:
        # Where y is bounded, even a huge novel effect has a meaning, so nodes span it.
        spans = np.any(novel) and family.support[1] < np.inf
        variance = variances[0] + novel * (_BETWEEN_NODES if spans else 1)
        member = one_member(*family.widened(eta, np.minimum(variance, _MOST_OF_LOCATION)))
        return _with_novel_effect(member, novel) if spans else member
    if np.any(novel):
        # An effect that is small beside the noise is one more uncertainty of the location.
        spanned = _MOST_SPANNED / family.typical_information(eta) if family.has_noise else 0.0
        is_wide = novel > spanned
        variances = [variances[0] + np.where(is_wide, _BETWEEN_NODES, 1) * novel, *variances[1:]]
        usual = predictive(family, eta, variances, covariances, is_rough=is_rough)
        if not is_wide.any():
            return usual
        rows = np.flatnonzero(is_wide) if family.spread else None
        covariance = {(i, i): select(values, rows) for i, values in enumerate(variances)}
        own = [select(values, rows) for values in eta]
        wide = _mixture(family, own, covariance | covariances(rows))
        wide = _with_novel_effect(wide, select(novel * is_wide, rows))
        return wide if rows is None else Piecewise(usual, wide, is_wide)

    def mixed(eta: Eta, share: Array | float, rows: Array | None = None) -> Mixture:
        covariance = {(i, i): select(values, rows) for i, values in enumerate(variances)}
        covariance = {key: share * v for key, v in (covariance | covariances(rows)).items()}
        return _mixture(family, [select(values, rows) for values in eta], covariance)

    if family.plugged_in or not family.has_noise:
        return mixed(eta, 1.0)
    relative = _relative_variances(family, eta, variances)
    location = (
        relative[0] if family.links[0] == "identity" else np.maximum(relative[0], variances[0])
    )
    # The mixture's share of the variance grows by degrees, so that nothing jumps between rows.
    slight = _SLIGHT_IF_ROUGH if is_rough and family.spread else _SLIGHT
    share = np.fmin(sum(relative[1:], start=location) / slight - 1, 1).clip(0)
    if (share == 1).all():
        return mixed(eta, 1.0)
    # The rest of the variance goes into the noise.
    if family.spread:
        growth = np.fmin(relative[0] / family.inefficiency + relative[family.noise], 1)
        eta = family.noisier(eta, growth * (1 - share))
    else:
        eta = family.widened(eta, variances[0] * (1 - share))[1]
    if share.all():
        return mixed(eta, share)
    if not share.any():
        return one_member(family, eta)
    rows = np.flatnonzero(share)
    return Piecewise(one_member(family, eta), mixed(eta, share[rows], rows), share)


def _relative_variances(family: Family, eta: Eta, variances: Eta) -> list[Values]:
    """Return about what each parameter's variance adds to that of y, as a share of the noise's."""
    others = [v * _squared_sensitivity(family, i) / 2 for i, v in enumerate(variances[1:], 1)]
    return [variances[0] * family.typical_information(eta), *others]


def _given(covariance: RowCovariance, index: int) -> RowCovariance:
    """Return the covariance that is left once one parameter is known."""
    with_known = {i + j - index: value for (i, j), value in covariance.items() if index in (i, j)}
    variance = np.maximum(with_known[index], np.finfo(float).tiny)
    return {
        (i, j): 0 * value if index in (i, j) else value - with_known[i] * with_known[j] / variance
        for (i, j), value in covariance.items()
    }


def _with_novel_effect(mixture: Mixture, variance: Array) -> Mixture:
    """Repeat a mixture along a normal effect on its location, however narrow its noise."""
    masses, count = np.exp(-(_NOVEL_NODES**2) / 2), len(mixture.weights)
    location, *others = (
        np.tile(np.broadcast_to(values, (count, values.shape[1])), (len(masses), 1))
        for values in mixture.eta
    )
    moves = np.outer(_NOVEL_NODES.repeat(count), np.sqrt((1 - _BETWEEN_NODES) * variance))
    weights = np.kron(masses / masses.sum(), mixture.weights)
    return Mixture(mixture.family, [location + moves, *others], weights)


def select(values: Array, rows: Array | None) -> Array:
    """Return some rows' values, or all of them. A value that the rows share stays single."""
    return values if rows is None or np.size(values) == 1 else values[rows]


def _squared_sensitivity(family: Family, index: int) -> float:
    """Return 4 for a log scale, and 1 for the log of its square: a dispersion or precision."""
    return (family.sensitivity or 1) ** 2 if index == family.noise else 1


def most_variance(family: Family, index: int) -> float:
    """Return the variance of a parameter past which a normal has no meaning."""
    if index not in (0, family.noise):
        return _MOST_OF_SHAPE
    if family.links[index] == "identity":
        return np.inf
    return _MOST_OF_SHAPE * 4 / _squared_sensitivity(family, index) if index else _MOST_OF_LOCATION


@cache
def _nodes(count: int, spread: int, noise: int) -> tuple[Array, Array]:
    """Return a few points and weights with a standard normal's mean and variance."""
    if count == 1:  # Gauss-Hermite, with the centre first
        nodes, weights = (np.roll(values, 3) for values in special.roots_hermitenorm(5))
        nodes = nodes[:, None]
    elif count == 2:  # the centre and a hexagon, which are exact to the fifth degree
        angles = np.arange(6) * np.pi / 3 + np.pi / 12
        nodes = np.vstack([[0, 0], 2 * np.column_stack([np.cos(angles), np.sin(angles)])])
        weights = np.append(6, np.ones(6))
    else:  # two on each axis, which are exact to the third
        nodes = np.sqrt(count) * np.vstack([np.eye(count), -np.eye(count)])[::-1]
        weights = np.ones(2 * count)
    if spread:
        nodes = np.vstack([nodes, _FAR_NODE * spread * np.eye(count)[noise]])
        weights = np.append(weights, _FAR_WEIGHT * weights.sum())
    weights = weights / weights.sum()
    nodes = nodes - weights @ nodes
    return nodes / np.sqrt(weights @ nodes**2), weights


def _mixture(family: Family, eta: Eta, covariance: RowCovariance) -> Mixture:
    """Place a mixture's components so that they have each row's covariance of the parameters."""
    for index in family.plugged_in:
        covariance = _given(covariance, index)
    count = len(family.parameters)
    wanted = spanned = np.minimum(covariance[0, 0], most_variance(family, 0))
    if family.has_noise:  # what the components cannot span goes into their own noise
        spanned = np.fmin(wanted, _MOST_SPANNED / family.typical_information(eta))
    most = [spanned, *(most_variance(family, index) for index in range(1, count))]

    nodes, weights = _nodes(count, family.spread, family.noise)
    root: RowCovariance = {}
    components = [np.atleast_2d(known) for known in eta[count:]]
    # Cholesky's steps, last parameter first, so that constant parameters stay shared by the rows.
    for i in reversed(range(count)):
        for j in reversed(range(i, count)):
            rest = covariance[i, j] - sum(root[i, k] * root[j, k] for k in range(j + 1, count))
            root[i, j] = (
                np.sqrt(np.maximum(rest, 0)) if i == j else rest / (root[j, j] + _TINY_PIVOT)
            )
        shrink = np.sqrt(np.minimum(most[i] / np.maximum(covariance[i, i], _TINY_VARIANCE), 1))
        moves = sum(nodes[:, [j]] * root[i, j] for j in range(i, count))
        components.insert(0, eta[i] + shrink * moves)
    if (wanted > spanned).any():
        return Mixture(*family.widened(components, wanted - spanned), weights)
    return Mixture(family, components, weights)
