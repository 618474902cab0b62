"""What a fit would be without each row, by one Newton step from the fit with it.

The step is exact for least squares (Pregibon, 1981; Rad and Maleki, 2020).
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array

#: A row with more leverage than this all but alone determines a coefficient. Its error when left
#: out would swamp those of all the other rows.
_FULL_LEVERAGE = 0.999


class LeftOut(NamedTuple):
    """For each row, what leaving it out does to the estimate of its own linear predictor."""

    #: What is added to the estimate.
    move: Array
    #: What its variance is multiplied by.
    inflation: Array
    #: Whether the row's leverage is below the cap. If not, it is taken to be at the cap.
    possible: Array


def leave_out(pull: Array, leverage: Array, cap: float = _FULL_LEVERAGE) -> LeftOut:
    """Leave out each row in turn. Its ``pull`` is its score times the estimate's variance."""
    inflation = 1 / (1 - np.clip(leverage, 0, cap))
    return LeftOut(-pull * inflation, inflation, leverage < cap)
