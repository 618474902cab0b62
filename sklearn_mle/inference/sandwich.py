"""Covariances that hold when the family is wrong or the rows are dependent."""

from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.rows import Block, Rows
from ..families import Family
from ..fitting.likelihood import Likelihood
from ..linalg.curvature import inverse_root
from ..posterior.coefficients import Posterior
from ..terms.base import Linearised

#: The least that one minus a leverage is taken to be. An observed curvature's can pass 1.
_LEAST_RESIDUAL, _LEAST_INCOMPLETE = 1e-8, 0.25


def _group_codes(groups: Any, rows: Rows) -> Array:
    if groups is None:
        raise ValueError("covariance='cluster' needs groups, one label per row.")
    if not rows.local:
        raise ValueError("covariance='cluster' needs data in memory or in a memory map, not Dask.")
    labels = np.asarray(groups)
    if labels.shape != (rows.n_rows,):
        raise ValueError(f"groups must have shape ({rows.n_rows},), got {labels.shape}.")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        if (distinct == distinct).all():
            return codes
    except TypeError:
        pass
    raise ValueError("groups has missing labels, or labels of mixed types. Give every row one.")


def _by_group(codes: Array, values: Array) -> tuple[Array, Array]:
    present, places = np.unique(codes, return_inverse=True)
    indicator = sparse.csc_array((np.ones(len(codes)), places, np.arange(len(codes) + 1)))
    return present, indicator @ values


def _is_incomplete(family: Family) -> bool:
    """Return whether a row's expected information overstates what its record says."""
    return family.censored or family.truncated or bool(family.edged)


def _leverages(family: Family, y: Array, rows: Linearised, root: Array, first: Array) -> Array:
    """Return the hat values: for incomplete records, from the whole observed curvature."""
    if not _is_incomplete(family):
        return np.vecdot(first, first) * family.first_information(y, rows.eta)
    jacobians = [first, *(rows.jacobian_times(i, root) for i in range(1, len(rows.eta)))]
    shares = (
        (1 + (i != j)) * curvature * np.vecdot(jacobians[i], jacobians[j])
        for (i, j), curvature in family.derivatives(y, rows.eta).curvature.items()
    )
    return np.maximum(sum(shares), 0)


def sandwich(
    model: Posterior, likelihood: Likelihood, kind: str, groups: Any
) -> tuple[Array, float | None]:
    """Return each raw coefficient's robust standard error, and any degrees of freedom.

    The sandwich is Huber's (1967), with MacKinnon and White's (1985) corrections.
    """
    family, predictor, training = likelihood.family, model.predictor, model.training
    repeats = training.weighting == "frequency"
    equations = model.equations or [(model.mode, model.root)]

    least = _LEAST_INCOMPLETE if _is_incomplete(family) else _LEAST_RESIDUAL

    def scores(block: Block) -> Array:
        parts = [scores_of(block, *each) for each in equations]
        return np.hstack(parts) if model.equations else parts[0]

    def scores_of(block: Block, raw: Array, root: Array) -> Array:
        linearised = predictor.at(block.X, raw)
        weight = block.weighted(1.0)
        # Repeated rows are so many independent scores; any other weight scales a single one.
        factor = np.sqrt(weight) if repeats and kind != "cluster" else weight
        first, *others = family.derivatives(block.y, linearised.eta, 1).score
        jacobian = linearised.jacobian_times(0, root)
        if kind == "HC3":
            leverage = _leverages(family, block.y, linearised, root, jacobian)
            factor = factor / np.maximum(1 - leverage * (1 if repeats else weight), least)
        total = jacobian * (factor * first)[:, None]
        for index, score in enumerate(others, 1):
            change = linearised.jacobian_times(index, root)
            used = np.flatnonzero(change) if change.ndim == 1 else slice(None)
            total[:, used] += change[..., used] * (factor * score)[:, None]
        return total

    bread = np.hstack([root for _, root in equations])
    if not (model.residual_df or model.equations or family.kinked or (model.status != "").any()):
        # The fit's own curvature is from just before its last step.
        inverse = inverse_root(likelihood.evaluate(np.zeros(bread.shape[1])).curvature)
        bread = bread @ inverse @ inverse.T

    def errors(meat: Array) -> Array:
        outer = predictor.in_user_units(bread)
        return np.sqrt(np.maximum(np.vecdot(outer @ meat, outer), 0) + model.prior_errors**2)

    count = training.total if repeats else training.n_rows
    constants = len(family.parameters) - 1
    residual_df = max(model.residual_df or count - model.effective_df + constants, 1)
    if kind != "cluster":
        meat = likelihood.rows.sum(lambda block: (values := scores(block)).T.dot(values))
        return errors(meat * (count / residual_df if kind == "HC1" else 1)), model.residual_df

    rows = likelihood.rows.grouped(_group_codes(groups, likelihood.rows))
    partial_sums = rows.sum(lambda block: [_by_group(block.groups, scores(block))])
    _, totals = _by_group(*map(np.concatenate, zip(*partial_sums)))
    if len(totals) < 2:
        raise ValueError("covariance='cluster' needs at least two groups.")
    correction = len(totals) / (len(totals) - 1) * (count - 1) / residual_df
    return errors(totals.T @ totals * correction), len(totals) - 1.0
