"""What intervals and tests must allow for, where the terms' strengths came from the data."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..fitting.ridges import Ridge
from ..linalg.curvature import inverse_root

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
