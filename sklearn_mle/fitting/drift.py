"""Measure how far a stream's estimates have moved from where its quadratics were made."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..posterior.memory import Memory
from .likelihood import Likelihood
from .renewal import Updated

#: A drift is suspect, which only costs a refit, or beyond doubt, at so many times that by chance.
_SUSPECT_DRIFT, _CERTAIN_DRIFT = 3.0, 10.0

DRIFTED = (
    "The estimates have moved too far for this stream's summary of its earlier rows, so they may "
    "be far from one fit of all the rows. The usual cause is the order of the rows: they are "
    "sorted, the data have changed, or a wild y came first. Shuffle them or call fit, or set "
    "forgetting to follow a change."
)


def _score_moments(likelihood: Likelihood, coefficients: Array) -> tuple[Array, Array]:
    """Return the sum of the rows' scores, and that of their outer products."""
    to_raw = likelihood.to_raw

    def of_block(block: Block) -> tuple[Array, Array]:
        linearised = likelihood.predictor.at(block.X, to_raw(coefficients))
        own = likelihood.family.derivatives(block.y, linearised.eta, 1).score
        scores = [block.weighted(score) for score in own]
        pairs = combinations_with_replacement(range(len(scores)), 2)
        products = {(i, j): scores[i] * scores[j] for i, j in pairs}
        return linearised.gradient(scores), linearised.curvature(products, None)

    score, variance = likelihood.rows.sum(of_block)
    return to_raw.gradient(score), to_raw.curvature(variance)


def with_drift(memory: Memory, joint: Updated, root: Array) -> Memory:
    """Add a batch's step to the drift. ``root`` is that of the inverse curvature.

    If the rows are in a random order, their scores add up as a random walk does. That sets the
    drift by chance, whether or not the family is right and whether or not a row is wild.
    """
    total, step = joint.total, joint.step
    inexact = total.curvature
    if (exponential := total.exponential) is not None:  # it follows any move of its intercept
        inexact = exponential.scaled + exponential.fixed
    slopes = np.array([total.curvature @ step, inexact @ step])
    score, variance = _score_moments(total.batch, joint.point.coefficients)
    expected, found = np.sum(root * (variance @ root)), np.sum((score @ root) ** 2)
    # A wild row's step is too long for the curvature at its end to measure. So a step is chance
    # in the proportion that the squares of the scores have in the square of their sum.
    chance = np.maximum(expected, slopes @ step * (expected / found if found > expected else 1))
    return replace(
        memory,
        drift=memory.drift + (2 * memory.drift_slope + slopes) @ step,
        drift_slope=memory.drift_slope + slopes,
        chance_drift=memory.chance_drift + chance,
    )


def is_ordered(memory: Memory) -> bool:
    """Return whether the rows since the last fit have moved it by more than chance would."""
    return bool(np.any(memory.drift > _SUSPECT_DRIFT * memory.chance_drift))


def has_drifted(memory: Memory, total: float, design_effect: float) -> bool:
    """Return whether the drift is more than chance, and large enough to matter.

    The quadratics' gradient is out by about half the drift, and its standard error is the root of
    the number of rows.
    """
    drift, chance = (np.ravel(pair)[-1] for pair in (memory.drift, memory.chance_drift))
    chance = max(chance, design_effect * sum(memory.sizes))  # the first fit has an error too
    return bool(drift > max(_CERTAIN_DRIFT * chance, 2 * np.sqrt(design_effect * total)))
