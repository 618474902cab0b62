"""The restricted likelihood: the location parameter's coefficients are integrated out.

By Laplace's method, that adds half the log determinant of their penalised information to minus the
log-likelihood: the Cox-Reid adjustment (Cox and Reid, 1987). For the normal family it is exact, and
is REML (Patterson and Thompson, 1971). Under maximum likelihood, the free coefficients are
maximised and only the penalised ones are integrated out (Wood, 2011).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Eta, Values
from ..data.rows import Block
from ..data.training import Training
from ..families import Family
from ..families.differences import moved
from ..families.links import UNITLESS
from ..linalg.curvature import Curvature, Inverse, plus_diagonal
from .likelihood import Likelihood, Point

#: The difference step for a sensitivity, on a log scale, and the rounding of a difference.
_STEP, _ROUNDING = 1e-3, 1e-13
#: With more rows than this per coefficient, the adjustment's curvature is negligible.
_AMPLE_ROWS = 300


class Adjustment(NamedTuple):
    """The Cox-Reid adjustment, and the information that it leaves on each parameter alone."""

    #: The inverse of the location's penalised information.
    inverse: Inverse
    gradient: Array
    curvature: Curvature
    #: The information on the location, and that on the scale and shape parameters.
    information: tuple[Curvature, Curvature]
    #: What relative weights add to the gradient; see `RestrictedLikelihood.adjustment`.
    weighting: Values = 0.0

    @property
    def value(self) -> float:
        return self.inverse.half_log_determinant

    def gradient_after(self, step: Array) -> Array:
        """Return the gradient a short step away."""
        return self.gradient + self.curvature @ step


def sensitivities(family: Family, y: Array, eta: Eta, information: Values) -> list[tuple[Any, Any]]:
    """Return the slope and curvature of the location's log information in each scale or shape."""
    result: list[Any] = []
    for index in range(1, len(eta)):
        if index == family.noise and family.sensitivity is not None:
            result.append((family.sensitivity, 0.0))
            continue
        link, is_noise = family.links[index], family.spread and index == family.noise
        signed = link == "identity" and not is_noise  # such as a skew
        step = _STEP * (1.0 if link in UNITLESS or signed else eta[index])
        up, down = (
            np.log(family.first_information(y, moved(eta, {index: move})) / information)
            for move in (step, -step)
        )
        finite = np.isfinite(up + down)
        slope, curvature = (up - down) / (2 * step), (up + down) / step**2
        curved = finite & (np.abs(up + down) > _ROUNDING)
        result.append((np.where(finite, slope, 0.0), np.where(curved, curvature, 0.0)))
    return result


def _plus(point: Point, adjustment: Adjustment, sign: float = 1.0) -> Point:
    if not np.isfinite(adjustment.value + sum(each.sum() for each in adjustment.information)):
        return Point(point.coefficients, np.inf)
    return point._replace(
        value=point.value + sign * adjustment.value,
        gradient=point.gradient + sign * adjustment.gradient,
        curvature=point.curvature + sign * adjustment.curvature,
        adjustment=adjustment,
    )


@dataclass(frozen=True)
class RestrictedLikelihood:
    """Minus the log-likelihood, plus the Cox-Reid adjustment."""

    likelihood: Likelihood
    training: Training
    #: The prior precision of each of the location's coefficients, which come first.
    precision: Array
    #: Their values at which the information is taken, where it depends on them.
    reference: Array
    #: Marks those that are not integrated out.
    maximised: Array

    def information(self, coefficients: Array) -> Array:
        return self.likelihood.information(coefficients)

    def evaluate(self, coefficients: Array) -> Point:
        point, location = self.likelihood.evaluate(coefficients), slice(len(self.reference))
        if point.value == np.inf:
            return point
        known = point.curvature if self.likelihood.family.quadratic else None
        if known is None:
            known = self.likelihood.first_information(self._at_reference(coefficients))
        return _plus(point, self.adjustment(coefficients, known[location, location]))

    def readjusted(self, point: Point) -> Point:
        """Return a point that was evaluated under another precision, as it is under this one."""
        old = point.adjustment
        return _plus(
            _plus(point, old, -1.0), self.adjustment(point.coefficients, old.information[0])
        )

    def _at_reference(self, coefficients: Array) -> Array:
        return np.concatenate([self.reference, coefficients[len(self.reference) :]])

    def adjustment(self, coefficients: Array, location_information: Curvature) -> Adjustment:
        """Return the Cox-Reid adjustment, given the location's information, in one pass.

        With hat matrix H, leverages h, sensitivities s and a scale or shape parameter's design Z,
        its gradient is ``Z' (h s) / 2`` and its curvature is
        ``Z' (diag(h (s² + s')) - s (H * H) s) Z / 2``. Off its diagonal, ``H * H`` is replaced by a
        matrix of rank one with the same total, which is exact for an intercept.
        """
        likelihood, size = self.likelihood, len(self.reference)
        family, predictor = likelihood.family, likelihood.predictor
        inverse = Inverse.given(plus_diagonal(location_information, self.precision), self.maximised)
        if len(coefficients) == size + 1 and family.sensitivity is not None:
            return self._of_constant(inverse, location_information, family.sensitivity)
        raw = likelihood.to_raw(self._at_reference(coefficients))
        raw_roots = [likelihood.to_raw.directions(root) for root in inverse.roots]
        relative = self.training.weighting == "relative"
        curved = self.training.total < _AMPLE_ROWS * size or family.sensitivity is None

        def sums(block: Block) -> tuple[Any, ...]:
            rows = predictor.at(block.X, raw)
            of_location, *others = family.information(block.y, rows.eta)
            weight = 1.0 if block.weight is None else block.weight
            variance = sum((rows.variance(0, root) for root in raw_roots), np.zeros(len(block.y)))
            leverage = weight * of_location * variance
            # A weight that counts rows shares their leverage between them.
            residual = 1 - np.minimum(leverage if relative else leverage / weight, 1)
            shared, left = leverage * residual, weight * residual
            shares = np.array([leverage, shared, *([weight * leverage, left] if relative else [])])
            slopes, curvatures = zip(*sensitivities(family, block.y, rows.eta, of_location))
            weights = {
                (i + 1, j + 1): shared * slopes[i] * slopes[j] + (i == j) * leverage * curvatures[i]
                for j in range(len(others) if curved else 0)
                for i in range(j + 1)
            }
            left_over = {(i, i): left * residual * each for i, each in enumerate(others, 1)}
            return (
                rows.gradient([None, *((shares * slope).T for slope in slopes)]),
                shares.sum(axis=1),
                rows.curvature(weights, None),
                rows.curvature(left_over, None),
            )

        gradients, totals, curvature, left_information = likelihood.rows.sum(sums)
        gradient, shared, *weighted = likelihood.to_raw.gradient(gradients).T / 2
        curvature = likelihood.to_raw.curvature(curvature) / 2
        if curved and inverse.sparse_root is None:
            # The sum of all of H * H, less that of its diagonal.
            off_diagonal = totals[1] - totals[0] + self._hat_traces(inverse)[1]
            direction = 2 * shared[size:] / max(totals[1], np.finfo(float).eps)
            curvature[size:, size:] -= off_diagonal / 2 * np.outer(direction, direction)
        weighting = 0.0
        if relative:
            # A row that is fitted exactly must give up its whole weight, and not a count of one.
            # The others make up the total of weighted least squares, which is the leverages' sum.
            rest = (totals[0] - totals[2]) / max(totals[3], np.finfo(float).eps)
            weighting = weighted[0] + rest * weighted[1] - gradient
        remaining = likelihood.to_raw.curvature(left_information)[size:, size:]
        information = location_information, remaining
        return Adjustment(inverse, gradient, curvature, information, weighting)

    def _hat_traces(self, inverse: Inverse) -> tuple[float, float]:
        """Return the traces of H and its square, in which a maximised coefficient has no part."""
        df, count = inverse.effective_df(self.precision).sum(), np.count_nonzero(self.maximised)
        return df - count, inverse.squared_hat_trace(self.precision) - count

    def _of_constant(self, inverse: Inverse, information: Curvature, slope: float) -> Adjustment:
        """Return the adjustment for a constant noise, from the traces of H and its square."""
        (df, squared), last = self._hat_traces(inverse), np.append(0 * self.reference, 1)
        second = slope**2 * (df - squared) / 2
        curvature = (np.diag if inverse.sparse_root is None else sparse.diags_array)(last * second)
        return Adjustment(inverse, last * slope * df / 2, curvature, (information, np.eye(1)))
