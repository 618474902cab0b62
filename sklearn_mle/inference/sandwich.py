"""Covariances that hold when the family is wrong or the rows are dependent."""

from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.rows import Block, Rows
from ..fitting.likelihood import Likelihood
from ..linalg.curvature import inverse_root
from ..posterior.coefficients import Posterior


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


def sandwich(
    model: Posterior, likelihood: Likelihood, kind: str, groups: Any
) -> tuple[Array, float | None]:
    """Return the covariance in coordinates where the model's is the identity, and any df."""
    family, predictor, training = likelihood.family, model.predictor, model.training
    repeats, root = training.weighting == "frequency", predictor.transform

    def scores(block: Block) -> Array:
        linearised = predictor.at(block.X, predictor.base)
        weight = block.weighted(1.0)
        # Repeated rows are so many independent scores; any other weight scales a single one.
        factor = np.sqrt(weight) if repeats and kind != "cluster" else weight
        first, *others = family.derivatives(block.y, linearised.eta, 1).score
        spread = linearised.jacobian_times(0, root)
        if kind == "HC3":
            leverage = np.einsum("...j,...j->...", spread, spread)
            leverage = leverage * family.first_information(block.y, linearised.eta)
            factor = factor / np.maximum(1 - leverage * (1 if repeats else weight), 1e-8)
        total = spread * (factor * first)[:, None]
        for index, score in enumerate(others, 1):
            change = linearised.jacobian_times(index, root)
            used = np.flatnonzero(change) if change.ndim == 1 else slice(None)
            total[:, used] += change[..., used] * (factor * score)[:, None]
        return total

    # The fit's own curvature is from just before its last step.
    bread = np.eye(root.shape[1])
    if not (model.residual_df or family.smoothed() or (model.status != "").any()):
        inverse = inverse_root(likelihood.evaluate(np.zeros(len(bread))).curvature)
        bread = inverse @ inverse.T

    count = training.total if repeats else training.n_rows
    constants = len(family.parameters) - 1
    residual_df = max(model.residual_df or count - model.effective_df + constants, 1)
    if kind != "cluster":
        meat = likelihood.rows.sum(lambda block: (values := scores(block)).T.dot(values))
        return bread @ meat @ bread * (
            count / residual_df if kind == "HC1" else 1
        ), model.residual_df

    rows = likelihood.rows.grouped(_group_codes(groups, likelihood.rows))
    partial_sums = rows.sum(lambda block: [_by_group(block.groups, scores(block))])
    _, totals = _by_group(*map(np.concatenate, zip(*partial_sums)))
    if len(totals) < 2:
        raise ValueError("covariance='cluster' needs at least two groups.")
    correction = len(totals) / (len(totals) - 1) * (count - 1) / residual_df
    return bread @ totals.T @ totals @ bread * correction, len(totals) - 1.0
