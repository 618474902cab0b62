"""The cost of integrating out the first parameter's coefficients.

That cost is half the log determinant of their information (Cox and Reid, 1987; REML for the normal
family). Its gradient in another parameter is a sum over rows of ``leverage * sensitivity / 2``,
where the sensitivity is that of the row's log information to the parameter.
"""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Values
from ..families import Family
from ..families.differences import moved
from ..predictors.linear import LinearPredictor
from .likelihood import Likelihood
from .rows import Block


class Adjustment(NamedTuple):
    """The cost's gradient and approximate curvature, and the information that it leaves."""

    tilt: Array
    bend: Array
    information: Array


def sensitivities(family: Family, y: Array, eta: Eta) -> list[Values]:
    """Return the derivative of the first parameter's log information in each other parameter."""
    result: list[Values] = [] if family.sensitivity is None else [family.sensitivity]
    for index in range(1 + len(result), len(eta)):
        step = 1e-3 * (1.0 if family.links[index] in ("log", "logit", "identity") else eta[index])
        if family.links[index] == "identity" and family.spread and index == 1:
            step = step * eta[index]
        up, down = (family.information(y, moved(eta, {index: s}))[0] for s in (step, -step))
        slope = np.log(up / down) / (2 * step)
        result.append(np.where(np.isfinite(slope), slope, 0.0))
    return result


def adjust(likelihood: Likelihood, coefficients: Array, root: Array, repeats: bool) -> Adjustment:
    """Sum the adjustment, given a root of the first parameter's covariance in raw coordinates.

    ``repeats`` says that a weight counts rows, which share their leverage between them.
    """
    family, predictor = likelihood.family, likelihood.predictor
    assert isinstance(predictor, LinearPredictor)
    raw = predictor.raw(coefficients)

    def sums(block: Block) -> tuple[Any, ...]:
        linearised = predictor.at(block.X, raw)
        first, *others = family.information(block.y, linearised.eta)
        spread, weight = linearised.jacobian_times(0, root), block.weighted(1.0)
        whole = weight * first * np.einsum("...j,...j->...", spread, spread)
        own = np.minimum(whole / np.maximum(weight, 1) if repeats else whole, 1)
        left = weight * (1 - own)
        halves = [s / 2 for s in sensitivities(family, block.y, linearised.eta)]
        unshared = whole * (1 - own)
        rows = np.column_stack([whole if repeats else weight * own, left, unshared])
        pairs = [(i, j) for j in range(len(others)) for i in range(j + 1)]
        return (
            linearised.gradient([0 * rows] + [(rows.T * half).T for half in halves]),
            np.append(rows.sum(axis=0), whole.sum()),
            linearised.curvature(
                {(i + 1, j + 1): 2 * unshared * halves[i] * halves[j] for i, j in pairs}
            ),
            linearised.curvature(
                {(i, i): left * (1 - own) * value for i, value in enumerate(others, 1)}
            ),
        )

    gradients, totals, bend, information = likelihood.rows.sum(sums)
    spent, left, unshared = predictor.gradient(gradients).T
    # Relative weights spend a row's weight, not one count, where it is fitted exactly. The rest is
    # spread so that the total is the number of coefficients, as in weighted least squares.
    tilt = spent + left * (totals[3] - totals[0]) / max(totals[1], 1e-8)
    # Leverage moves between rows but keeps its total; taking that as rank one is exact for constants.
    bend = predictor.curvature(bend) - 2 * np.outer(unshared, unshared) / max(totals[2], 1e-8)
    return Adjustment(tilt, bend, predictor.curvature(information))
