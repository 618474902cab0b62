"""A floor under the noise, where the likelihood would otherwise have no maximum."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .wrapper import Wrapper

_STIFFNESS = 20.0


class Floored(Wrapper):
    """Charges a row for a second parameter past ``limit``, and changes nothing before it."""

    def __init__(self, family: Family, limit: float) -> None:
        super().__init__(family)
        self.limit = limit

    def breach(self, second: Values) -> Values:
        """Return how far the second parameter is past the limit; negative when it is not."""
        return self.spread * (self.limit - second)

    def first_information(self, y: Array, eta: Eta) -> Values:
        return self.family.first_information(y, eta)

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        terms, breach = self.family._expand(y, eta), self.breach(eta[1])
        if not np.count_nonzero(breach > 0):
            yield from terms
            return
        breach = np.maximum(breach, 0)
        yield next(terms) - 0.5 * _STIFFNESS * breach**2
        scores = next(terms)
        scores[1] = scores[1] + self.spread * _STIFFNESS * breach
        yield scores
        curvature = next(terms)
        curvature[1, 1] = curvature[1, 1] + _STIFFNESS * (breach > 0)
        yield curvature
