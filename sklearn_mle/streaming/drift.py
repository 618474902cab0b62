"""Measure how far a stream's estimates have moved from where its quadratics were made."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from .._typing import Array, Values
from ..data.rows import Block
from ..fitting.likelihood import Likelihood
from ..posterior.coefficients import Posterior
from ..posterior.memory import Memory
from .renewal import Updated

#: At these multiples of the drift by chance, it is suspect, which only costs a refit, and certain.
_SUSPECT_DRIFT, _CERTAIN_DRIFT = 3.0, 10.0

_DRIFTED = (
    "The estimates have moved too far for this stream's summary of its earlier rows, so they may "
    "be far from one fit of all the rows. The usual cause is the order of the rows: they are "
    "sorted, the data have changed, or a wild y came first. Shuffle them or call fit, or set "
    "forgetting to follow a change."
)
_WILD = (
    "A few wild rows have moved the estimates too far for this stream's summary of its earlier "
    "rows, so they may be far from one fit of all the rows. Begin again without those rows or with "
    "a family that has longer tails, or call fit."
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


def forgotten(memory: Memory, decay: float) -> Memory:
    """Reset the drift, so that it measures one batch's step, and decay the drift by chance."""
    return replace(memory, drift=0.0, drift_slope=0.0, chance_drift=decay * memory.chance_drift)


def _design_effect(model: Posterior) -> float:
    return model.overdispersion.design_effect if model.overdispersion else 1.0


def _is_far(drift: Values, chance: Values, before: Posterior, after: Posterior) -> bool:
    """Return whether a drift is more than chance, and large enough to matter.

    The quadratics' gradient is out by about half the drift, and its standard error is the root of
    the number of rows.
    """
    drift, chance = (np.ravel(pair)[-1] for pair in (drift, chance))
    # The first fit has an error too.
    chance = max(chance, _design_effect(before) * sum(before.memory.sizes))
    material = 2 * np.sqrt(_design_effect(after) * after.training.total)
    if after.overdispersion is not None:
        # A wild count widens the errors without limit, but no quadratic holds once its rows have
        # moved by 1 on the link. The drift is then the curvature in the intercept.
        material = min(material, before.memory.joint.curvature[0, 0])
    return bool(drift > max(_CERTAIN_DRIFT * chance, material))


def drift_warning(before: Posterior, after: Posterior, forgetting: float) -> str | None:
    """Return a message if an update has left the quadratics too far behind to be trusted.

    Chance is judged by the rows before the batch, or a wild row would excuse itself.
    """
    memory = after.memory
    is_far = _is_far(memory.drift, before.memory.chance_drift, before, after)
    if not forgetting:  # then later rows do not mend the quadratics
        if is_far or not before.converged:
            return _DRIFTED if is_ordered(memory) else _WILD
        return None
    # A move that the rows agree on is a change to follow. A wild row counts until it has faded.
    lingers = not before.converged and _is_far(memory.chance_drift, 0.0, before, after)
    return _WILD if lingers or (is_far and not is_ordered(memory)) else None


def agree(updated: Posterior, refit: Posterior) -> bool:
    """Return whether each of an update's coefficients is within a standard error of a refit's.

    The errors are the family's own, since those of overdispersed counts grow with a wild one.
    """
    gap = updated.predictor.in_user_units(updated.mode) - refit.predictor.in_user_units(refit.mode)
    root = refit.predictor.in_user_units(refit.covariance.root)
    variances = np.square(root).sum(axis=1) / _design_effect(refit)
    return bool(np.all(gap**2 <= variances, where=refit.status != "absent"))
