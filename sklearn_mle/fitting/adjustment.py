"""The cost of integrating out the first parameter's coefficients.

That cost is half the log determinant of their information (Cox and Reid, 1987; REML for the normal
family). Its gradient in another parameter is a sum over rows of ``leverage * sensitivity / 2``,
where the sensitivity is that of the row's log information to the parameter.
"""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Values
from ..data.rows import Block
from ..families import Family
from ..families.differences import moved
from ..families.links import UNITLESS
from ..posterior.training import Training
from ..terms.predictor import LinearPredictor
from .likelihood import Likelihood


class Adjustment(NamedTuple):
    """The cost's gradient and approximate curvature, and the information that it leaves."""

    tilt: Array
    bend: Array | None
    information: Array


def sensitivities(family: Family, y: Array, eta: Eta) -> list[Values]:
    """Return the derivative of the first parameter's log information in each other parameter."""
    result: list[Values] = [] if family.sensitivity is None else [family.sensitivity]
    for index in range(1 + len(result), len(eta)):
        link = family.links[index]
        signed = link == "identity" and not (family.spread and index == 1)  # such as a skew
        step = 1e-3 * (1.0 if link in UNITLESS or signed else eta[index])
        up, down = (family.first_information(y, moved(eta, {index: s})) for s in (step, -step))
        slope = np.log(up / down) / (2 * step)
        result.append(np.where(np.isfinite(slope), slope, 0.0))
    return result


def adjust(
    likelihood: Likelihood, coefficients: Array, root: Array, training: Training
) -> Adjustment:
    """Sum the adjustment, given a root of the first parameter's raw covariance."""
    # A weight that counts rows shares their leverage between them.
    repeats = training.weighting != "relative"
    family, predictor = likelihood.family, likelihood.predictor
    assert isinstance(predictor, LinearPredictor)
    raw = predictor.raw(coefficients)

    # With a few hundred rows per coefficient, the cost's curvature is lost in the likelihood's.
    bends = root.shape[1] > 0.003 * training.total

    def sums(block: Block) -> tuple[Any, ...]:
        linearised = predictor.at(block.X, raw)
        first, *others = family.information(block.y, linearised.eta)
        weight = block.weighted(1.0)
        leverage = weight * first * linearised.variance(0, root)
        own = np.minimum(leverage / np.maximum(weight, 1) if repeats else leverage, 1)
        rest, halves = 1 - own, [s / 2 for s in sensitivities(family, block.y, linearised.eta)]
        left, unshared = weight * rest, leverage * rest
        rows = np.array([leverage if repeats else weight * own, left, unshared])
        gradients = [
            design.transposed_times((rows * half).T)
            for design, half in zip(linearised.designs[1:], halves)
        ]
        bend = {
            (i + 1, j + 1): 2 * unshared * halves[i] * halves[j]
            for j in range(len(others) if bends else 0)
            for i in range(j + 1)
        }
        information = {(i, i): left * rest * value for i, value in enumerate(others, 1)}
        return (
            np.vstack([np.zeros((linearised.designs[0].size, 3)), *gradients]),
            np.append(rows.sum(axis=1), leverage.sum()),
            linearised.curvature(bend),
            linearised.curvature(information),
        )

    gradients, totals, bend, information = likelihood.rows.sum(sums)
    spent, left, unshared = predictor.gradient(gradients).T
    # Relative weights spend a row's weight, not one count, where it is fitted exactly. The rest is
    # spread so that the total is the number of coefficients, as in weighted least squares.
    tilt = spent + left * (totals[3] - totals[0]) / max(totals[1], 1e-8)
    if bends:
        # Leverage moves between rows and keeps its total. As rank one, that is exact for constants.
        bend = predictor.curvature(bend) - 2 * np.outer(unshared, unshared) / max(totals[2], 1e-8)
    return Adjustment(tilt, bend if bends else None, predictor.curvature(information))
