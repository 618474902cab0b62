"""The fitted covariance of a grouping's random effects, and what it means for a new level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .._typing import Array

#: A new level's effect is about Student's t. A normal stands for it, and agrees at this quantile.
_MATCHED_QUANTILE = 0.95


@dataclass(frozen=True)
class Component:
    """The `Random` terms that one column of labels has in one parameter."""

    parameter: int
    #: Their positions among the expander's pieces.
    places: tuple[int, ...]
    #: Of one level's coefficients.
    covariance: Array
    #: Which pairs of them have an estimated correlation.
    correlated: Array
    #: The covariance with which a typical level's own rows would estimate its coefficients.
    sampling: Array
    #: The number of contrasts between the levels that are left to show their covariance.
    df: float
    #: On the last axis: how `covariance` moves with each independent standard error of the fit.
    errors: Array

    @cached_property
    def new_level_root(self) -> Array:
        """A root of the covariance of a new level's coefficients, which few levels widen."""
        widening = special.stdtrit(self.df, _MATCHED_QUANTILE) / special.ndtri(_MATCHED_QUANTILE)
        return np.linalg.cholesky(self.covariance) * widening
