"""What intervals and tests must allow for, where the terms' strengths came from the data."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..linalg.curvature import inverse_root
from ..terms.formula import MOST_DENSE_LEVELS
from .ridges import Ridge

#: Under this strength, a slope may be as large as its unit.
_WEAK = 1.0


def unshrinking(ridges: Sequence[Ridge], mode: Array, root: Array) -> Array | None:
    """Return the move of the mode under a weak prior on the effects, and what its root then gains.

    Among many idle columns, a small effect is shrunk to zero with no error at all. That serves
    predictions, but its interval would miss the truth half the time.
    """
    own = [r for r in ridges if r.role == "effects" and not r.part.start and r.strength > _WEAK]
    if not own:
        return None
    places = np.concatenate([ridge.penalised for ridge in own])
    slack = np.concatenate([[r.unit**2 / (r.strength - _WEAK)] * len(r.penalised) for r in own])
    covariances = root @ root[places].T
    gain = inverse_root(np.diag(slack) - covariances[places])  # Woodbury's identity
    moves = covariances @ gain
    return np.column_stack([moves @ (mode[places] @ gain), moves])


def group_df(ridges: Sequence[Ridge], root: Array, reported: Array) -> Array | None:
    """Return the degrees of freedom that few groups leave each error (Satterthwaite, 1946).

    ``reported`` is the root as the user's coefficients have it. A column that is constant within
    groups owes most of its error to their variance, which only the groups can show.
    """
    own = [r for r in ridges if r.role == "random" and len(r.penalised) <= MOST_DENSE_LEVELS]
    if not own:
        return None
    doubt, variances = np.zeros(len(reported)), np.vecdot(reported, reported)
    for ridge in own:
        levels = root[ridge.part.start + ridge.penalised] * (np.sqrt(ridge.strength) / ridge.unit)
        shares = np.square(reported @ levels.T).sum(axis=1) / np.where(variances, variances, 1)
        doubt += shares**2 / np.square(np.eye(len(levels)) - levels @ levels.T).sum()
    return np.maximum(1 / doubt, 1)
