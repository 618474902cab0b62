"""The likelihood of some parameters' coefficients, with the other parameters held."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..fitting.likelihood import Likelihood, Point


@dataclass(frozen=True)
class Conditional:
    """The likelihood in the location, or in all the scale and shape parameters."""

    likelihood: Likelihood
    #: All the coefficients, and the part of them that is free.
    coefficients: Array
    part: slice

    def whole(self, own: Array) -> Array:
        """Return all the coefficients."""
        coefficients = self.coefficients.copy()
        coefficients[self.part] = own
        return coefficients

    def information(self, own: Array) -> Array:
        return self.likelihood.information(self.whole(own))[self.part, self.part]

    def evaluate(self, own: Array, order: int = 2) -> Point:
        """The location's curvature leaves out concave rows, so it is never indefinite."""
        likelihood = self.likelihood
        if not order:
            return Point(own, likelihood.evaluate(self.whole(own), order).value)
        family, predictor, to_raw = likelihood.family, likelihood.predictor, likelihood.to_raw
        raw, is_location = to_raw(self.whole(own)), not self.part.start

        def sums(block: Block) -> tuple[Any, ...]:
            rows = predictor.at(block.X, raw)
            value, scores, curvature = family.derivatives(block.y, rows.eta)
            others = {key: weight for key, weight in curvature.items() if key[0]}
            weights = {(0, 0): np.maximum(curvature[0, 0], 0)} if is_location else others
            return (
                block.weighted(value).sum(),
                rows.gradient([block.weighted(score) for score in scores]),
                rows.curvature({key: block.weighted(w) for key, w in weights.items()}, None),
            )

        value, gradient, curvature = self.likelihood.rows.sum(sums)
        if not abs(value) < np.inf:
            return Point(own, np.inf)
        gradient, curvature = -to_raw.gradient(gradient), to_raw.curvature(curvature)
        return Point(own, -value, gradient[self.part], curvature[self.part, self.part])
