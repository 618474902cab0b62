"""The distribution of a target that was transformed before the fit, in the user's units."""

from copy import copy
from typing import Any, Self

import numpy as np

from .._typing import Array, Values
from ..families.tails import just_below
from .base import Distribution

#: The transform is probed at these quantiles of about so many rows. They span 6 normal deviations.
_PROBE_LEVELS, _PROBE_ROWS = (1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 1 - 1e-3), 50
#: Relative errors that are only rounding: in a float, against monotonicity, against linearity, and
#: in a transform followed by its inverse.
_ROUNDING, _FALL_ERROR, _LINE_ERROR, _TRIP_ERROR = 1e-15, 1e-12, 1e-9, 1e-6
#: In deviations: the difference step, and how far out the edge of the transform's range is sought.
_STEP, _FURTHEST_EDGE = 1e-5, 1e6
#: That edge is found by so many bisections.
_BISECTIONS = 60


def _apply(function: Any, values: Values) -> Array:
    """Apply a transformer's method to the finite entries of an array of any shape."""
    result = np.array(values, dtype=float)
    finite = np.isfinite(result)
    if finite.any():
        try:
            with np.errstate(all="ignore"):
                result[finite] = np.asarray(function(result[finite][:, None])).ravel()
        except ValueError:  # Box-Cox refuses all its input if any is not positive
            if (result[finite] > 0).all():
                raise
            return _apply(function, np.where(result > 0, result, np.nan))
    return result


class Transformed(Distribution):
    """The distribution of y, given that of ``transformer.transform(y)``, which must be monotonic.

    Examples
    --------
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> from sklearn_mle.distributions import Mixture
    >>> from sklearn_mle.families import Normal
    >>> of_log = Mixture(Normal(), np.zeros((2, 1, 1)))
    >>> Transformed(of_log, FunctionTransformer(np.log, np.exp)).median()
    array([1.])
    """

    def __init__(self, underlying: Distribution, transformer: Any) -> None:
        if getattr(transformer, "n_features_in_", 1) > 1:
            raise ValueError(
                "The target transform was fitted to two columns, so it has no single scale. For "
                "censoring='interval', transform the bounds yourself, or use a family such as "
                "'lognormal'."
            )
        self.underlying, self.transformer, self.kind = underlying, transformer, underlying.kind
        self.n_jobs = underlying.n_jobs
        self._probe()

    def _probe(self) -> None:
        """Find the transform's direction, and whether it is linear, where the model predicts."""
        probes = self.underlying[:: len(self) // _PROBE_ROWS + 1].ppf(_PROBE_LEVELS)
        #: A typical standard deviation of the transformed y.
        self.unit = np.median(probes[:, -1] - probes[:, 0]) / 6 or 1.0
        probes = np.unique(np.append(probes, probes.max() + self.unit * np.arange(1, 3)))
        y, valid = self._invert(probes)
        probes, y = probes[valid], y[valid]
        self.sign = np.sign(y[-1] - y[0]) if len(y) else 0
        if not self.sign or (self.sign * np.diff(y) < -_FALL_ERROR * np.abs(y[1:])).any():
            raise ValueError("The target's transform must be monotonic where the model predicts.")
        #: A transformed value that is known to be in the transform's range.
        self.anchor = probes[len(probes) // 2]
        self.slope = (y[-1] - y[0]) / (probes[-1] - probes[0])
        error = np.abs(y - y[0] - self.slope * (probes - probes[0])).max()
        self.linear = valid.all() and error <= _LINE_ERROR * np.ptp(y) + _ROUNDING * np.abs(y).max()

    @property
    def levels(self) -> tuple[float, ...]:
        levels = _apply(self.transformer.inverse_transform, np.array(self.underlying.levels))
        return tuple(np.sort(levels).tolist())

    def __len__(self) -> int:
        return len(self.underlying)

    def _take(self, rows: Any) -> Self:
        result = copy(self)
        result.underlying = self.underlying._take(rows)
        return result

    def _invert(self, values: Array) -> tuple[Array, Array]:
        """Return y, and whether the transform can reach each value at all."""
        y = _apply(self.transformer.inverse_transform, values)
        error = np.abs(_apply(self.transformer.transform, y) - np.nan_to_num(values))
        return y, error <= _TRIP_ERROR * (self.unit + np.abs(np.nan_to_num(values)))

    def _forward(self, y: Values) -> Array:
        """Transform y; a value outside the transform's domain lies beyond every prediction."""
        values = _apply(self.transformer.transform, y)
        for own, underlying in zip(self._limits(), self.underlying._limits()):
            values[y == own] = underlying  # which the round trip can miss by its rounding
        side = self.sign * np.where(y > self._invert(self.anchor)[0], np.inf, -np.inf)
        return np.where(np.isfinite(values), values, side)

    def _limits(self) -> tuple[float, ...]:
        limits = np.array(self.underlying._limits())
        return tuple(_apply(self.transformer.inverse_transform, limits))

    def _has_mass(self, y: Array) -> Values:
        return self.underlying._has_mass(self._forward(y))

    def _as_recorded(self, y: Array) -> Array:
        values = self._forward(y)
        recorded = self.underlying._as_recorded(values)
        at_limit = (recorded != values) | self.underlying._has_mass(values) & np.isfinite(values)
        return np.where(at_limit, self._invert(recorded)[0], y)

    def _logpdf(self, y: Array) -> Array:
        values, slope = self._forward(y), self.slope
        if not self.linear:
            step, inverse = _STEP * self.unit, self.transformer.inverse_transform
            rise = _apply(inverse, values + step) - _apply(inverse, values - step)
            slope = np.where(np.abs(rise) > _ROUNDING * np.abs(y), rise / (2 * step), 0)
        jacobian = np.where(self.underlying._has_mass(values), 0, np.log(np.abs(slope)))
        if (np.isfinite(values) & (jacobian == -np.inf)).any():
            raise ValueError(
                "The target's transform jumps at some y, as a QuantileTransformer does at ties and "
                "at the ends of its range, so there is no density or log-likelihood. Use a smooth "
                "transform, such as a log or a PowerTransformer."
            )
        return np.where(np.isinf(values), -np.inf, self.underlying._logpdf(values) - jacobian)

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        values = self._forward(y) if self.sign > 0 else just_below(self._forward(y), self.kind)
        return self.underlying._tail(values, upper == (self.sign > 0), log)

    def _ppf(self, q: Values) -> Array:
        values = self.underlying._ppf(q if self.sign > 0 else 1 - q) + np.zeros(len(self))
        y, valid = self._invert(values)
        if not valid.all():  # such as a negative square root
            y[~valid] = self._edge(values[~valid])
        return y

    def _edge(self, beyond: Array) -> Array:
        """Return the y at the edge of the transform's range, towards each value beyond it."""
        reach = _FURTHEST_EDGE * self.unit
        outer = np.clip(beyond, self.anchor - reach, self.anchor + reach)
        inner = np.full(outer.shape, self.anchor)
        for _ in range(_BISECTIONS):
            middle = (inner + outer) / 2
            reached = self._invert(middle)[1]
            inner, outer = np.where(reached, middle, inner), np.where(reached, outer, middle)
        return self._invert(inner)[0]

    def _require_linear(self, quantity: str) -> None:
        if not self.linear:
            raise ValueError(
                f"The {quantity} may not exist past a nonlinear target transform. Use the median, "
                "quantiles or log-likelihood, or fit y itself with a family such as 'lognormal'."
            )

    def mean(self) -> Array:
        self._require_linear("mean")
        return self._invert(self.underlying.mean())[0]

    def var(self) -> Array:
        self._require_linear("variance")
        return self.underlying.var() * self.slope**2

    def _crps(self, y: Array) -> Array:
        self._require_linear("CRPS")
        return self.underlying._crps(self._forward(y)) * abs(self.slope)
