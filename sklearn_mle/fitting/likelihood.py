"""The negative log-likelihood of a family and a predictor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Values
from ..data.rows import Block, Rows, add
from ..families import Family
from ..linalg.affine import Affine
from ..terms.base import Predictor

Weigh = Callable[[Array, Eta], dict[tuple[int, int], Values]]


class Point(NamedTuple):
    """The negative log-likelihood, less its constants, at some coefficients."""

    coefficients: Array
    value: float
    gradient: Any = None
    curvature: Any = None
    #: The least and greatest value of each linear predictor. Only order 2 computes them.
    ranges: Any = None
    #: Of a restricted likelihood: the Cox-Reid adjustment, which the value and derivatives include.
    adjustment: Any = None


def extent(values: Values) -> tuple[float, float]:
    """Return minus the least value and the greatest, so that blocks combine by their maximum."""
    return (-values.min(), values.max()) if values.ndim else (-values, values)


def _combine(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return *add(left[:3], right[:3]), *map(np.maximum, left[3:], right[3:])


@dataclass(frozen=True)
class Likelihood:
    """What the solvers minimise."""

    family: Family
    predictor: Predictor
    rows: Rows
    #: From the solver's coefficients to the predictor's.
    to_raw: Affine

    def prepared(self) -> "Likelihood":
        """Return the same likelihood, with small data converted once instead of in each pass."""
        prepare = self.predictor.prepare
        rows = self.rows.cached(lambda block: Block(prepare(block.X), block.y, block.weight))
        return Likelihood(self.family, self.predictor, rows, self.to_raw)

    def evaluate(self, coefficients: Array, order: int = 2) -> Point:
        """Return the value and its derivatives up to ``order``, in one pass."""
        family, predictor = self.family, self.predictor
        raw = self.to_raw(coefficients)

        def sums(block: Block) -> tuple[Any, ...]:
            linearised = predictor.at(block.X, raw)
            value, scores, curvature = family.derivatives(block.y, linearised.eta, order)
            value = value.sum() if block.weight is None else block.weight @ value
            if order == 0:
                return (value,)
            scores = [block.weighted(score) for score in scores]
            if order == 1:
                return value, linearised.gradient(scores)
            weights = {key: block.weighted(weight) for key, weight in curvature.items()}
            extremes = np.array([extent(eta) for eta in linearised.eta])
            return (
                value,
                linearised.gradient(scores),
                linearised.curvature(weights, scores),
                extremes,
            )

        total = self.rows.sum(sums, _combine)
        value = -total[0] if abs(total[0]) < np.inf else np.inf
        if order == 0 or value == np.inf:
            return Point(coefficients, value)
        gradient = -self.to_raw.gradient(total[1])
        if order == 1:
            return Point(coefficients, value, gradient)
        ranges = total[3].reshape(-1, 2) * (-1, 1)
        return Point(coefficients, value, gradient, self.to_raw.curvature(total[2]), ranges)

    def extents(self, values: Callable[[Any], Iterable[Values]]) -> Array:
        """Return the `extent` over all the rows of each array that ``values`` makes of their X."""
        return self.rows.sum(lambda block: np.array([*map(extent, values(block.X))]), np.maximum)

    def _weighted_sum(self, coefficients: Array, weigh: Weigh) -> Any:
        """Return the matrix that per-row weights of pairs of parameters give the coefficients."""
        predictor, raw = self.predictor, self.to_raw(coefficients)

        def sums(block: Block) -> Any:
            linearised = predictor.at(block.X, raw)
            weights = weigh(block.y, linearised.eta)
            return linearised.curvature(
                {key: block.weighted(w) for key, w in weights.items()}, None
            )

        return self.to_raw.curvature(self.rows.sum(sums))

    def information(self, coefficients: Array) -> Any:
        """Return the information of each parameter alone, as if no value were censored."""

        def weigh(y: Array, eta: Eta) -> dict[tuple[int, int], Values]:
            return {(i, i): weight for i, weight in enumerate(self.family.information(y, eta))}

        return self._weighted_sum(coefficients, weigh)

    def information_at(self, point: Point) -> Any:
        """Return `information`, without a pass if that is the point's curvature."""
        known = self.family.quadratic and len(self.family.parameters) == 1
        return point.curvature if known else self.information(point.coefficients)

    def first_information(self, coefficients: Array) -> Any:
        """Return `information` with zeros for the scale and shape parameters."""
        first = self.family.first_information
        return self._weighted_sum(coefficients, lambda y, eta: {(0, 0): first(y, eta)})

    def usable_curvature(self, point: Point, added: Any = None) -> Any:
        """Return a point's curvature, or at a kink, where that says nothing, the expected one.

        ``added`` is any part of the point's curvature that is not this likelihood's.
        """
        if not self.family.kinked:
            return point.curvature
        expected = self.expected_curvature(point.coefficients)
        return expected if added is None else expected + added

    def expected_curvature(self, coefficients: Array) -> Any:
        """Return the information; of censored or truncated rows, the scores' outer product."""
        family = self.family
        if not (family.censored or family.truncated):
            return self.information(coefficients)

        def weigh(y: Array, eta: Eta) -> dict[tuple[int, int], Values]:
            scores = family.derivatives(y, eta, 1).score
            return {(i, j): scores[i] * scores[j] for j in range(len(eta)) for i in range(j + 1)}

        return self._weighted_sum(coefficients, weigh)
