"""Undo the priors that the user did not ask for, so that tests and intervals hold their level.

At the penalty that the data choose, a slope that they barely support is zero with no error at all.
That serves predictions. But its interval would miss the truth half the time, and any coefficient
that is correlated with it would take over its effect. So inference uses the posterior under weak
priors. One step of Newton's method finds that, unless a scale or shape has far to go.
"""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..families import Family, LogLogistic, LogNormal
from ..linalg.curvature import inverse_root, plus_diagonal, square_root
from ..stopping import Stopping
from .newton import COARSE, Penalty, minimise
from .ridges import Ridge, precision
from .search import Found

#: Under this smoothing parameter, a slope may be as large as its unit.
_WEAK = 1.0
#: The share of its precision that the prior on a shape keeps, which makes it five times as wide.
_SHAPE_SHARE = 1 / 25
#: A log-likelihood is about quadratic over a step of this length in a scale or shape's coordinates.
_SHORT_STEP = 0.05
#: A longer one is followed to a tenth of a standard error, with up to so many coefficients.
_STOPPING, _MOST_FOLLOWED = Stopping(tol=0.01, max_iter=20), 100


def weak_precision(ridges: Sequence[Ridge], fitted: Array) -> Array:
    """Return each coefficient's prior precision for inference, given that of the fit.

    Smooths and random effects keep their priors, which are part of the model, and so does any
    penalty that the user set.
    """
    weak = [r._replace(smoothing=min(r.smoothing, _WEAK)) if _is_default(r) else r for r in ridges]
    of_shapes = fitted - precision(ridges, len(fitted))
    return precision(weak, len(fitted)) + _SHAPE_SHARE * of_shapes


def _is_default(ridge: Ridge) -> bool:
    """Return whether it is on automatic effects, or on the plain columns of a scale or shape."""
    return ridge.automatic and (
        ridge.role == "effects" or (ridge.part.start > 0 and not ridge.role)
    )


def is_orthogonal(family: Family) -> bool:
    """Return whether the location's estimate is unbiased, whatever the scale and shape."""
    is_central = family.mean_is_first or isinstance(family.plain, LogNormal | LogLogistic)
    return is_central and not (family.censored or family.truncated)


def unshrinking(
    mode: Array, root: Array, fitted: Array, weak: Array, apart: int = 0
) -> Array | None:
    """Return the move of a mode, and then further columns of its root, under weaker priors.

    ``fitted`` and ``weak`` are the prior precisions of the leading coefficients. The first
    ``apart`` are taken to be uncorrelated with the others, as they are in a family that
    `is_orthogonal`, but for chance.
    """
    if not (places := np.flatnonzero(weak < fitted)).size:
        return None
    is_apart, units = np.arange(len(mode)) < apart, weak[places] ** -0.5
    # In these units, the weak priors are standard normal.
    columns = root @ root[places].T / units * np.equal.outer(is_apart, is_apart[places])
    covariance = columns[places] / units[:, None]
    inverse = inverse_root(covariance)
    whole = inverse @ inverse.T
    information, axes = np.linalg.eigh(whole - np.diag(fitted[places] * units**2))
    wider = axes / (1 + np.maximum(information, 0)) @ axes.T
    means = mode[places] / units
    moves = np.column_stack([wider @ whole @ means - means, square_root(wider - covariance)])
    return columns @ whole @ moves


def followed(found: Found, root: Array, moves: Array, size: int, apart: int) -> Array:
    """Return the ``moves`` of `unshrinking`, taken to the maximum if one step falls short of it.

    The location has the first ``size`` coefficients. The first ``apart`` are held, and so are any
    random effects. Whatever the fit's criterion adds to the likelihood is taken to be linear.
    """
    mode, likelihood, fitted = found.coefficients, found.likelihood, found.penalty.precision
    free, weak = slice(apart, len(mode)), weak_precision(found.ridges, fitted)
    is_short = np.abs(moves[size : len(mode), 0]).max(initial=0) < _SHORT_STEP
    if is_short or len(mode) > _MOST_FOLLOWED:
        return moves
    if (start := likelihood.evaluate(mode, order=1)).value == np.inf:
        return moves
    penalty = Penalty(weak, -Penalty(fitted).gradient(start))
    bounds = np.where(np.arange(len(mode)) < apart, mode, [[-np.inf], [np.inf]]) if apart else None
    solution = minimise(likelihood, penalty, mode, _STOPPING, bounds, COARSE)
    if not solution.converged:
        return moves
    wider = inverse_root(
        plus_diagonal(likelihood.usable_curvature(solution.point), weak)[free, free]
    )
    # Whitened, the difference of the two covariances has a root that is free of the units.
    whitened = np.linalg.solve(wider, root[free])
    held, gained = moves.copy(), np.zeros((len(moves), len(wider)))
    held[free], gained[free] = 0, wider @ square_root(np.eye(len(wider)) - whitened @ whitened.T)
    held[free, 0] = (solution.point.coefficients - mode)[free]
    return np.hstack([held[:, :1], held[:, 1:][:, held[:, 1:].any(axis=0)], gained])
