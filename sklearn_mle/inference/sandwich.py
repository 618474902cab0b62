"""Covariances that hold when the family is wrong or the rows are dependent."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.rows import Block
from ..data.sample import group_codes
from ..families import Family
from ..fitting.likelihood import Likelihood
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import inverse_root, square_root
from ..posterior.coefficients import Posterior
from ..terms.base import Linearised
from .median import excess_curvature

#: The least that one minus a leverage is taken to be: for complete records, and for incomplete
#: ones, whose leverages come from the observed curvature and can pass 1.
_LEAST_RESIDUAL, _LEAST_INCOMPLETE = 1e-8, 0.25
#: The constant of the best Bartlett bandwidth, and the greatest autocorrelation that it is given.
_BARTLETT, _MOST_CORRELATION = 1.1447, 0.97
#: The covariances that let rows depend on each other.
_DEPENDENT = ("cluster", "HAC")


class Robust(NamedTuple):
    """A root of the raw coefficients' covariance, the degrees of freedom of its tests, its name."""

    root: Array
    df: float | None
    name: str


def _by_group(codes: Array, values: Array) -> tuple[Array, Array]:
    present, places = np.unique(codes, return_inverse=True)
    indicator = sparse.csc_array((np.ones(len(codes)), places, np.arange(len(codes) + 1)))
    return present, indicator @ values


def is_incomplete(family: Family) -> bool:
    """Return whether a row's expected information overstates what its record says."""
    return family.censored or family.truncated or bool(family.edged)


def leverages(family: Family, y: Array, rows: Linearised, root: Array, moves: Array) -> Array:
    """Return the hat values, given how the location ``moves`` along a root of the covariance.

    For incomplete records they come from the observed curvature in all the parameters.
    """
    if not is_incomplete(family):
        return np.vecdot(moves, moves) * family.first_information(y, rows.eta)
    jacobians = [moves, *(rows.jacobian_times(i, root) for i in range(1, len(rows.eta)))]
    shares = (
        (1 + (i != j)) * curvature * np.vecdot(jacobians[i], jacobians[j])
        for (i, j), curvature in family.derivatives(y, rows.eta).curvature.items()
    )
    return np.maximum(sum(shares), 0)


def prior_precision(model: Posterior, likelihood: Likelihood, blended: bool = False) -> Array:
    """Return the prior's precision, in coordinates where the posterior's is the identity.

    That is the identity less the likelihood's curvature. The root of a ``blended`` fit is scaled by
    its share of the blend, which the curvature in its unpenalised directions shows.
    """
    origin = np.zeros(likelihood.to_raw.matrix.shape[1])
    # A normal mixed model's covariance has no terms between its mean and its noise.
    is_orthogonal = model.n_parameters is not None and likelihood.family.plain.gaussian
    if blended or (is_orthogonal and model.response.complete):
        curvature = likelihood.expected_curvature(origin)
    else:
        curvature = likelihood.usable_curvature(likelihood.evaluate(origin))
    share = np.linalg.eigvalsh(curvature)[-1] if blended else 1.0
    root = square_root(np.eye(len(origin)) - curvature / (share or 1.0))
    return root @ root.T


def _median_correction(count: float, likelihood: Likelihood, blended: bool) -> Array:
    """Return the inverse of a median regression's curvature, where the family's is a unit one."""
    excess = excess_curvature(likelihood, count)
    if blended:  # as in `prior_precision`
        excess /= np.linalg.eigvalsh(likelihood.expected_curvature(0 * excess[0]))[-1] or 1.0
    root = inverse_root(np.eye(len(excess)) + excess)
    return root @ root.T


def _andrews_lags(scores: Array) -> int:
    """Choose the number of lags as if each score were AR(1) (Andrews, 1991, section 6)."""
    squares = np.einsum("ij,ij->j", scores, scores)
    products = np.einsum("ij,ij->j", scores[1:], scores[:-1])
    correlation = np.clip(products / np.where(squares > 0, squares, 1), 0, _MOST_CORRELATION)
    spectrum = squares * (1 + correlation) / (1 - correlation)
    bias = 2 * correlation / (1 - correlation**2) * spectrum
    ratio = bias @ bias / (spectrum @ spectrum or 1.0)
    return min(int(_BARTLETT * (ratio * len(scores)) ** (1 / 3)), len(scores) - 1)


def _newey_west(scores: Array, lags: int) -> Array:
    """Return the meat under Bartlett's weights, which is that of the scores' moving sums."""
    sums = np.cumsum(np.pad(scores, ((0, lags), (0, 0))), axis=0)
    sums[lags + 1 :] -= sums[: -lags - 1].copy()
    return sums.T @ sums / (lags + 1)


def _row_scores(
    family: Family, block: Block, linearised: Linearised, root: Array, kind: str, repeats: bool
) -> Array:
    """Return each row's weighted score along the columns of a root."""
    weight = block.weighted(1.0)
    # Repeated rows are so many independent scores; any other weight scales a single one.
    factor = np.sqrt(weight) if repeats and kind not in _DEPENDENT else weight
    of_location, *others = family.derivatives(block.y, linearised.eta, 1).score
    jacobian = linearised.jacobian_times(0, root)
    if kind == "HC3":
        leverage = leverages(family, block.y, linearised, root, jacobian)
        least = _LEAST_INCOMPLETE if is_incomplete(family) else _LEAST_RESIDUAL
        factor = factor / np.maximum(1 - leverage * (1 if repeats else weight), least)
    total = jacobian * (factor * of_location)[:, None]
    for index, score in enumerate(others, 1):
        change = linearised.jacobian_times(index, root)
        used = np.flatnonzero(change) if change.ndim == 1 else slice(None)
        total[:, used] += change[..., used] * (factor * score)[:, None]
    return total


def sandwich(
    model: Posterior, likelihood: Likelihood, kind: str, groups: Any, lags: int | None
) -> Robust:
    """Return a robust covariance.

    The sandwich is Huber's (1967), with MacKinnon and White's (1985) corrections, and for a series
    Newey and West's (1987) weights. A prior's part, which no row's score shows, is added to it.
    """
    family, training, rows = likelihood.family, model.training, likelihood.rows
    repeats = training.weighting == "frequency"
    equations = model.covariance.equations(model.mode)
    if kind in _DEPENDENT and not rows.local:
        raise ValueError(f"covariance={kind!r} needs data in memory or in a memory map, not Dask.")

    def scores(block: Block) -> Array:
        parts = [
            _row_scores(family, block, model.predictor.at(block.X, raw), root, kind, repeats)
            for raw, root in equations
        ]
        return np.hstack(parts) if model.covariance.blend else parts[0]

    count = training.total if repeats else training.n_rows
    constants = sum(index not in family.pinned for index in range(1, len(family.parameters)))
    residual_df = max(model.residual_df or count - model.effective_df + constants, 1)
    df, name = model.residual_df, kind
    if kind == "cluster":
        rows = rows.grouped(group_codes(groups, rows.n_rows)[1])
        partial_sums = rows.sum(lambda block: [_by_group(block.groups, scores(block))])
        _, totals = _by_group(*map(np.concatenate, zip(*partial_sums)))
        if not (df := len(totals) - 1.0):
            raise ValueError("covariance='cluster' needs at least two groups.")
        meat = totals.T @ totals * (len(totals) / df * (count - 1) / residual_df)
    elif kind == "HAC":
        series = np.concatenate(rows.sum(lambda block: [scores(block)]))
        lags = _andrews_lags(series) if lags is None else lags
        if lags >= len(series):
            raise ValueError(f"lags must be below the number of rows, {len(series)}; got {lags}.")
        meat, name = _newey_west(series, lags), f"HAC with {lags} lags"
    else:
        meat = rows.sum(lambda block: (values := scores(block)).T.dot(values))
        meat *= count / residual_df if kind == "HC1" else 1

    is_regular = not (model.covariance.is_corrected or (model.status != "").any())
    bread = np.hstack([root for _, root in equations])
    each = [
        (replace(likelihood, to_raw=Affine(root, raw)), place < len(equations))
        for place, (raw, root) in enumerate(equations, 1)
    ]
    if model.is_penalised:
        meat = meat + block_diagonal([prior_precision(model, *own) for own in each])
    if family.kinked:
        bread = bread @ block_diagonal([_median_correction(count, *own) for own in each])
    elif is_regular and not model.residual_df:
        # The fit's own curvature is from just before its last step.
        point = likelihood.evaluate(np.zeros(bread.shape[1]))
        inverse = inverse_root(likelihood.usable_curvature(point))
        bread = bread @ inverse @ inverse.T
    root = bread @ square_root(meat)
    if model.n_parameters is not None:  # no row's score shows the error in the variances
        root = np.hstack([root, model.covariance.root[:, bread.shape[1] :]])
    return Robust(root, df, name)
