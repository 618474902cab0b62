"""A distribution whose ranks have been moved to where left-out rows were seen to fall.

A value's normal score is the standard normal quantile of its rank. Under a right model the scores
are standard normal, and a `Calibration` is the increasing map that makes them so under a wrong one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from .._typing import Array, Values
from ..families.tails import just_below, log_between
from .base import Distribution
from .search import search_quantiles

#: Past this normal score a rank is too close to 1 to keep its digits.
_FAR_SCORE = 5.0


def normal_scores(distribution: Distribution, y: Values) -> Array:
    """Return the standard normal quantile of P(Y <= y), however far out y is."""
    scores = special.ndtri_exp(np.minimum(distribution._tail(y, log=True), 0))
    if (far := scores > _FAR_SCORE).any():
        above = np.minimum(distribution._tail(y, upper=True, log=True), 0)
        return np.where(far, -special.ndtri_exp(above), scores)
    return scores


@dataclass(frozen=True)
class Calibration:
    """An increasing map of normal scores, whose slope is linear between knots, then constant.

    Its methods take a ``strength``, which goes from the identity at 0 to the whole map at 1.
    """

    knots: Array
    slopes: Array
    #: The map's value at the first knot.
    start: float

    @cached_property
    def _pieces(self) -> Array:
        """Each piece's origin, and the value, slope and second derivative there."""
        knots, slopes, gaps = self.knots, self.slopes, np.diff(self.knots)
        values = self.start + np.append(0, np.cumsum(gaps * (slopes[1:] + slopes[:-1]) / 2))
        origins = np.append(0, np.arange(len(knots)))
        bends = np.r_[0, np.diff(slopes) / gaps, 0]
        return np.array([knots[origins], values[origins], slopes[origins], bends])

    def _piece(self, places: Array, strength: Values) -> tuple[Array, Array, Array, Array]:
        origin, value, slope, bend = self._pieces[:, places]
        value, slope = origin + strength * (value - origin), 1 + strength * (slope - 1)
        return origin, value, slope, strength * bend

    def apply(self, scores: Array, strength: Values = 1.0) -> tuple[Array, Array]:
        """Return the map's values and slopes."""
        origin, value, slope, bend = self._piece(self.knots.searchsorted(scores), strength)
        rise = bend * (np.clip(scores, self.knots[0], self.knots[-1]) - origin)
        return value + (scores - origin) * (slope + rise / 2), slope + rise

    def invert(self, values: Values, strength: Values = 1.0) -> Array:
        """Return the scores that have these values."""
        at_knots = (knot + strength * (value - knot) for knot, value in self._pieces[:2, 1:].T)
        places = sum((values > value).astype(int) for value in at_knots)
        origin, value, slope, bend = self._piece(np.asarray(places), strength)
        growth = np.where(bend == 0, 0, 2 * bend * (values - value))
        return origin + 2 * (values - value) / (slope + np.sqrt(slope**2 + growth))


IDENTITY = Calibration(np.zeros(1), np.ones(1), 0.0)


class Recalibrated(Distribution):
    """An underlying distribution under a `Calibration`, whose strength may differ by row.

    It has the same support, and its point masses are at the same values.

    Examples
    --------
    >>> from sklearn_mle.distributions import Mixture
    >>> from sklearn_mle.families import Normal
    >>> halving = Calibration(np.zeros(1), np.full(1, 0.5), 0.0)
    >>> Recalibrated(Mixture(Normal(), np.zeros((2, 1, 1))), halving).std().round(6)
    array([2.])
    """

    def __init__(
        self, underlying: Distribution, calibration: Calibration, strength: Values = 1.0
    ) -> None:
        self.underlying, self.calibration, self.strength = underlying, calibration, strength
        self.kind = underlying.kind

    def __len__(self) -> int:
        return len(self.underlying)

    def _take(self, rows: Any) -> Self:
        strength = np.asarray(self.strength)[rows] if np.ndim(self.strength) else self.strength
        return type(self)(self.underlying._take(rows), self.calibration, strength)

    def _has_mass(self, y: Array) -> Values:
        return self.underlying._has_mass(y)

    @property
    def _trimmed(self) -> float:
        return self.underlying._trimmed

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        values, _ = self.calibration.apply(normal_scores(self.underlying, y), self.strength)
        return (special.log_ndtr if log else special.ndtr)(-values if upper else values)

    def _logpdf(self, y: Array) -> Array:
        scores, density = normal_scores(self.underlying, y), self.underlying._logpdf(y)
        values, slopes = self.calibration.apply(scores, self.strength)
        ratio = np.log(slopes) + (scores - values) * (scores + values) / 2
        result = density + np.where(np.isfinite(scores), ratio, 0)
        if np.any(has_mass := self._has_mass(y) & (density > -np.inf)):
            below = just_below(y, self.kind)
            mass = log_between(lambda y, upper: self._tail(y, upper, log=True), below, y)
            return np.where(has_mass, mass, result)
        return result

    def _ppf(self, q: Values) -> Array:
        scores = self.calibration.invert(special.ndtri(q), self.strength)
        near = np.where(np.isinf(scores), scores, np.clip(scores, -_FAR_SCORE, _FAR_SCORE))
        y = self.underlying._ppf(special.ndtr(near)) + np.zeros(len(self))
        if (far := np.broadcast_to(near != scores, y.shape)).any():
            rows, levels = np.nonzero(far)[-1], np.broadcast_to(q, y.shape)[far]
            part = self._take(rows)
            low, high = part.underlying._ppf(np.array([[0.0], [1.0]])) + np.zeros(len(rows))
            found = search_quantiles(part, levels, y[far], (float(low.min()), float(high.max())))
            y[far] = np.clip(found, low, high)
        return y
