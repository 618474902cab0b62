"""An axis on which a column's values are spread out, and the parts of it that the data reach."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._typing import Array
from ..features import Feature
from .axes import log_axis
from .data import short

#: The rows between these quantiles must take up this share of an axis.
_BULK, _LEAST_SHARE = (0.1, 0.9), 0.25
#: Effects are drawn within this share of the axis from a row, as by mgcv's ``too.far``.
_TOO_FAR = 0.1
#: A neighbour at exactly the usual gap is not near.
_ROUNDING = 1e-6
#: The ticks of a compressed axis, and its margin at each end.
_TICKS, _MARGIN = 5, 0.04


class Scale(NamedTuple):
    """A "linear" or "log" axis, or a "compressed" one: straight near a centre, and log far off."""

    kind: str = "linear"
    centre: float = 0.0
    width: float = 1.0

    @classmethod
    def of(cls, feature: Feature) -> "Scale":
        """Return the plainest scale that does not squeeze most of a column's rows together."""
        known = feature.values[~np.isnan(feature.values)]
        if feature.kind != "number" or len(distinct := np.unique(known)) < 3:
            return cls()
        bulk = np.quantile(known, _BULK)
        bulk = bulk if np.ptp(bulk) else np.quantile(distinct, _BULK)
        for scale in [cls(), cls("log")][: 1 + (distinct[0] > 0)]:
            if np.ptp(scale.forward(bulk)) >= _LEAST_SHARE * np.ptp(scale.forward(distinct)):
                return scale
        centre = float(np.median(known))
        return cls("compressed", centre, float(np.median(np.abs(known[known != centre] - centre))))

    def forward(self, values: Array) -> Array:
        """Return the positions of some values."""
        if self.kind == "compressed":
            return np.arcsinh((values - self.centre) / self.width)
        return np.log(values) if self.kind == "log" else values

    def inverse(self, positions: Array) -> Array:
        """Return the values at some positions."""
        if self.kind == "compressed":
            return self.centre + self.width * np.sinh(positions)
        return np.exp(positions) if self.kind == "log" else positions

    def spaced(self, low: float, high: float, count: int) -> Array:
        """Return so many values at even steps along the axis, with exactly these ends."""
        start, stop = self.forward(np.array([low, high]))
        values = self.inverse(np.linspace(start, stop, count))
        values[[0, -1]] = low, high
        return values

    def edges(self, values: Array) -> Array:
        """Return the edges of cells around some rising values."""
        positions = np.pad(self.forward(values), 1, "reflect", reflect_type="odd")
        return self.inverse((positions[1:] + positions[:-1]) / 2)

    def reach(self, distinct: Array, grid: Array) -> float:
        """Return how far from a row an effect is drawn: at least the usual gap between values."""
        gaps = np.diff(self.forward(distinct))
        usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else 0.0
        return float(max(_TOO_FAR * np.ptp(self.forward(grid)), usual)) or 1.0

    def stretches(self, values: Array, grid: Array) -> list[tuple[float, float]]:
        """Return the ends of each stretch in which some values leave no wide gap."""
        distinct = np.unique(values[~np.isnan(values)])
        is_wide = np.diff(self.forward(distinct)) > 2 * self.reach(distinct, grid)
        runs = np.split(distinct, np.flatnonzero(is_wide) + 1)
        return [(run[0], run[-1]) for run in runs if len(run)]

    def apply(self, ax: Any, side: str, values: Array) -> str:
        """Give it to the "x" or "y" axis, along some values, and return a note for its label."""
        if self.kind == "linear":
            return ""
        start, stop = self.forward(values[[0, -1]])
        margin = _MARGIN * (stop - start)
        ax.set(**{f"{side}lim": self.inverse(np.array([start - margin, stop + margin]))})
        if self.kind == "log":
            log_axis(ax, side)
        else:
            getattr(ax, f"set_{side}scale")("function", functions=(self.forward, self.inverse))
            ticks = _rounded(self.spaced(values[0], values[-1], _TICKS))
            getattr(ax, f"set_{side}ticks")(ticks, [short(tick, 6) for tick in ticks])
        return f" ({self.kind} axis)"


def _rounded(ticks: Array) -> Array:
    """Round rising ticks as far as their neighbours allow, and keep them within their range."""
    gaps = np.diff(ticks)
    unit = 10 ** np.floor(
        np.log10(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) / 2)
    )
    ends = np.ceil(ticks[0] / unit), np.floor(ticks[-1] / unit)
    return np.round(ticks / unit).clip(*ends) * unit + 0.0


def is_near(points: list[Array], rows: list[Array], scales: list[Scale]) -> Array:
    """Mark the points that have a row nearby, given the values of both along each axis."""
    known = ~np.isnan(rows).any(axis=0)
    if not known.any():
        return np.zeros(len(points[0]), bool)
    asked, seen = [], []
    for own, values, scale in zip(points, rows, scales):
        reach = scale.reach(np.unique(values[known]), own)
        asked.append(scale.forward(own) / reach)
        seen.append(scale.forward(values[known]) / reach)
    return KDTree(np.transpose(seen)).query(np.transpose(asked))[0] < 1 - _ROUNDING
