"""Values that pile up at a floor or a ceiling (Tobin, 1958)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .location_scale import Normal
from .names import read_family
from .observed import OPEN, Observed
from .positive import LogNormal
from .special import HALF_LOG_2PI
from .tails import normal_log_between

#: What it takes over from the family that it clips.
_TRAITS = (
    *("parameters", "links", "location", "log_scale"),
    *("spread", "sensitivity", "stabilised", "unconstrained"),
)


class Clipped(Family):
    """A normal or lognormal value, held between two limits at which it has point masses.

    The likelihood is that of ``censoring=(low, high)``. But that predicts the value before it was
    held, and this predicts y itself.

    Parameters
    ----------
    family : {"normal", "lognormal"} or Family
        Its parameters describe the value before it is held.
    low, high : float, optional

    Examples
    --------
    >>> round(float(Clipped("normal", low=0).mean([0.0, 0.0])), 4)
    0.3989
    """

    kind = "mixed"
    closed = True

    def __init__(
        self, family: str | Family, low: float | None = None, high: float | None = None
    ) -> None:
        self.family, self.low, self.high = (base := read_family(family)), low, high
        if not isinstance(base, Normal | LogNormal):
            raise ValueError(f"Clipped takes the normal or the lognormal family, got {family!r}.")
        least, most = base.support
        self.support = (least if low is None else float(low), most if high is None else float(high))
        if not (self.masses and (low is None or least < low) and np.less(*self.support)):
            raise ValueError(
                f"Clipped needs a limit inside the range of the {base.name} family, and low below "
                f"high. Got low={low!r} and high={high!r}."
            )
        vars(self).update({trait: getattr(base, trait) for trait in _TRAITS})
        self.name = f"clipped_{base.name}"

    @property
    def masses(self) -> tuple[float, ...]:
        return tuple(limit for limit in self.support if limit not in self.family.support)

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        low, high = (end if end in self.masses else far for end, far in zip(self.support, OPEN))
        return Observed(self.family, (low, high), OPEN)._expand(y, eta)

    def outside(self, y: Array) -> Array:
        return super().outside(y) | self.family.outside(y)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return self.family.information(y, eta)

    def initial_eta(self, y: Array, typical: float) -> Array:
        return self.family.initial_eta(y, typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return self.family.starts(centre, noise)

    def shifted(self, origin: float) -> "Clipped":
        return Clipped(
            self.family, *(v if v is None else v - origin for v in (self.low, self.high))
        )

    def widened(self, eta: Eta, variance: Values) -> tuple[Family, Eta]:
        return self, self.family.widened(eta, variance)[1]

    def _moment(self, order: int, eta: Eta, centre: Values = 0.0) -> Values:
        """Return the mean of ``(y - centre) ** order``, for the first or the second order."""
        (low, high), scale = self.support, np.exp(eta[1])
        with np.errstate(divide="ignore"):
            ends = self.family.initial_eta(np.array(self.support), 1.0)
        a, b = ((end - eta[0]) / scale for end in ends)
        # The partial moments between the limits; the point masses are added after.
        if self.log_scale:
            inside = []
            for k in range(order + 1):
                log_share = normal_log_between(a - k * scale, b - k * scale)
                inside.append(np.exp(k * eta[0] + (k * scale) ** 2 / 2 + log_share))
            origin = centre
        else:  # about the location, which keeps their digits
            (at_a, by_a), (at_b, by_b) = _density(a), _density(b)
            share = np.exp(normal_log_between(a, b))
            inside = [share, scale * (at_a - at_b), scale**2 * (share + by_a - by_b)]
            origin = centre - eta[0]
        total = sum(
            special.comb(order, k) * (-origin) ** (order - k) * inside[k] for k in range(order + 1)
        )
        for end, z in ((low, a), (high, -b)):
            if end in self.masses:
                total = total + special.ndtr(z) * (end - centre) ** order
        return total

    def mean(self, eta: Eta) -> Values:
        return np.clip(self._moment(1, eta), *self.support)

    def variance(self, eta: Eta) -> Values:
        return np.maximum(self._moment(2, eta, self.mean(eta)), 0)

    def quantile(self, q: Values, eta: Eta) -> Values:
        return np.clip(self.family.quantile(q, eta), *self.support)  # type: ignore[type-var]

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return self.family.tail(y, eta, upper)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return self.family.tail(y, eta, upper, log=True)


def _density(z: Values) -> tuple[Values, Values]:
    """Return the standard normal density, and that times z."""
    density = np.exp(-z * z / 2 - HALF_LOG_2PI)
    return density, density * np.where(np.isfinite(z), z, 0)
