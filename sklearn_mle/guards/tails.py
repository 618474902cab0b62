"""Give a normal model's predictions the heavier tails that its residuals have.

On a real table a few rows lie far out. A normal sigma grows to reach them, and its central
intervals then cover more than they claim. So Student's t is fitted to the leave-one-out residuals,
each over its predictive deviation (Lange, Little and Taylor, 1989). The coefficients stay.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from .._typing import Array
from ..data.rows import Block, Rows
from ..families import StudentT
from ..fitting.leave_one_out import leave_out
from ..fitting.method import Guard

#: Residuals are counted at these sizes, so that no rows need be gathered.
_SIZES = np.geomspace(0.01, 1000, 400)
_EDGES = np.sqrt(_SIZES[1:] * _SIZES[:-1])
#: The fewest degrees of freedom, which keep the variance finite.
_FEWEST_DF = 3.0
#: Those that stand for a normal's.
_NORMAL_DF = 1000.0
#: Those that the search starts from.
_FIRST_DF = 8.0
#: The log-likelihood that the tails must earn: a likelihood-ratio test at about 3%.
_WORTH_TAILS = 3.0


def _residual_counts(model: Any, block: Block) -> Array:
    """Return the weight of the standardised leave-one-out residuals at each of `_SIZES`."""
    loc, log_scale, variance, _ = model.moments(block.X)
    weight = block.weighted(1.0)
    leverage = variance * np.exp(-2 * log_scale)
    if model.covariance.blend:  # each of whose fits has its own leverage
        equations = model.covariance.equations(model.mode)
        fits = [(model.predictor.at(block.X, raw), root) for raw, root in equations]
        leverage = sum(fit.variance(0, root) * np.exp(-2 * fit.eta[1]) for fit, root in fits)
    if model.training.weighting == "relative":
        leverage = leverage * weight
    move, inflation, kept = leave_out(leverage * (block.y - loc), leverage)
    sizes = np.abs(block.y - loc - move) / np.sqrt(np.exp(2 * log_scale) + variance * inflation)
    return np.bincount(_EDGES.searchsorted(sizes[kept]), weight[kept], len(_SIZES))


def with_tails(model: Any, rows: Rows) -> Any:
    """Return a normal posterior with its ``tails``, if the residuals reject normal ones."""
    counted = rows.sum(partial(_residual_counts, model))

    def loss(logs: Array) -> tuple[float, Array]:
        value, (_, *scores), _ = StudentT().derivatives(_SIZES, [0.0, *logs], 1)
        return -counted @ value, -np.array(scores) @ counted

    bounds = [(None, None), np.log([_FEWEST_DF, _NORMAL_DF])]
    best = optimize.minimize(loss, np.log([1, _FIRST_DF]), jac=True, bounds=bounds)
    normal_loss, _ = loss(np.log([1, _NORMAL_DF]))
    if not normal_loss - best.fun > _WORTH_TAILS:
        return model
    factor, df = np.exp(best.x).tolist()
    note = (
        "The residuals are not those of normal errors, so predictions follow Student's t with "
        f"{df:.3g} degrees of freedom, at {factor:.2f} times the fitted scale."
    )
    adjustments = (*model.adjustments, Guard.TAILS.value)
    return replace(model, tails=(factor, df), notes=(*model.notes, note), adjustments=adjustments)
