"""Soft bounds on parameters, where the likelihood would otherwise run to an absurd value."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .wrapper import Wrapper

#: A row that is one unit past a soft bound, on the link scale, loses half this much log-likelihood.
_STIFFNESS = 200.0


class SoftBound(NamedTuple):
    """A limit on a parameter: a ceiling if ``side`` is 1, and a floor if it is -1."""

    parameter: int
    side: int
    limit: float

    def breach(self, values: Values) -> Values:
        """Return how far values are past the limit; negative where they are not."""
        return self.side * (values - self.limit)


class SoftBounded(Wrapper):
    """Penalises a row for a parameter past its soft bound, and changes nothing within it."""

    def __init__(self, family: Family, soft_bounds: list[SoftBound]) -> None:
        super().__init__(family)
        self.soft_bounds = soft_bounds
        bounds_location = any(soft_bound.parameter == 0 for soft_bound in soft_bounds)
        self.quadratic = family.quadratic and not bounds_location

    def first_information(self, y: Array, eta: Eta) -> Values:
        return self.family.first_information(y, eta)

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        terms = self.family._expand(y, eta)
        breaches = [
            (soft_bound, np.maximum(breach, 0))
            for soft_bound in self.soft_bounds
            if np.count_nonzero((breach := soft_bound.breach(eta[soft_bound.parameter])) > 0)
        ]
        if not breaches:
            yield from terms
            return
        yield next(terms) - _STIFFNESS / 2 * sum(breach**2 for _, breach in breaches)
        scores = next(terms)
        for (index, side, _), breach in breaches:
            scores[index] = scores[index] - side * _STIFFNESS * breach
        yield scores
        curvature = next(terms)
        for (index, _, _), breach in breaches:
            curvature[index, index] = curvature[index, index] + _STIFFNESS * (breach > 0)
        yield curvature
