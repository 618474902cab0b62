"""Spline bases in which the roughness penalty is a ridge.

The penalty is the integral of the squared second derivative. Its eigenvectors, each divided by the
root of its eigenvalue, turn a smooth into a random effect (Wood, 2017, section 5.4.2).
"""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.linalg import null_space

from .._typing import Array
from .functions import Curves

#: A spline is tabulated at so many points between knots, which leaves errors of about 0.1%.
_POINTS_PER_KNOT = 16
#: With very many knots there are fewer, so that a table has at most about so many points.
_MOST_POINTS = 4096
#: To a spline, no gap between neighbouring values is wider than so many interquartile ranges.
_WIDEST_GAP = 10.0
#: A spike reaches this share of the way to the nearest value.
_SPIKE_REACH = 0.05
#: Tukey's fences stand so many interquartile ranges beyond the quartiles.
_TUKEY = 1.5


def _normalised(curves: Curves, values: Array, remove: Array | None = None) -> Curves:
    """Centre functions on a column's values, take out their part along a line, and scale them."""
    at_values = curves.of(values)
    mean = at_values.mean(axis=0)
    table, at_values = curves.table - mean, at_values - mean
    if remove is not None:
        line = np.interp(values, curves.grid, remove)
        line, remove = line - line.mean(), remove - line.mean()
        slopes = line @ at_values / (line @ line)
        table, at_values = table - np.outer(remove, slopes), at_values - np.outer(line, slopes)
    size = np.linalg.norm(at_values) / np.sqrt(len(values))
    return replace(curves, table=table / (size or 1))


def _quantiles(values: Array, levels: ArrayLike) -> Array:
    """Return the quantiles of values that are sorted already."""
    return np.interp(np.multiply(levels, len(values) - 1), np.arange(len(values)), values)


def line(column: int, values: Array) -> Curves:
    """Return the column, standardised on its distinct values."""
    ends = values[[0, -1]]
    return _normalised(Curves(column, ends, np.array([[0.0], [1.0]])), values)


def multiplier(column: int, values: Array) -> Curves:
    """Return the column over the root mean square of its distinct values, so that zero stays."""
    size = np.linalg.norm(values) / np.sqrt(max(len(values), 1))
    return Curves(column, np.array([0.0, size or 1.0]), np.array([[0.0], [1.0]]))


def winsorised_line(column: int, values: Array) -> Curves:
    """Return a `line` that levels off at Tukey's fences."""
    low, high = np.quantile(values, [0.25, 0.75])
    grid = np.array([low, low, high, high]) + (high - low) * _TUKEY * np.array([-2, -1, 1, 2])
    return _normalised(Curves(column, grid, np.array([[0.0], [0.0], [1.0], [1.0]])), values)


def _penalised_splines(knots: Array, grid: Array, line: Array) -> Array:
    """Return the natural cubic splines that a constant and a line lack, the smoothest first.

    ``line`` holds that line's values at the knots.
    """
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    gaps = np.diff(knots)
    second = splines(knots, 2)
    # The second derivatives are straight between knots, so Simpson's rule is exact.
    middles = (second[1:] + second[:-1]) / 2
    simpson = (1, second[1:]), (1, second[:-1]), (4, middles)
    penalty = sum(weight / 6 * (values.T * gaps) @ values for weight, values in simpson)
    others = null_space([np.ones(len(knots)), (line - line.mean()) / np.ptp(line)])
    roughness, vectors = np.linalg.eigh(others.T @ penalty @ others)
    roughness = np.maximum(roughness, np.finfo(float).eps * roughness.max(initial=0))
    return splines(grid) @ (others @ vectors / np.sqrt(roughness))


def _points_per_knot(count: int) -> int:
    return min(_POINTS_PER_KNOT, _MOST_POINTS // count + 1)


def _subdivided(knots: Array) -> Array:
    each = _points_per_knot(len(knots))
    return np.interp(np.arange((len(knots) - 1) * each + 1) / each, np.arange(len(knots)), knots)


def spline(column: int, values: Array, n_knots: int) -> Curves:
    """Return what a natural cubic spline adds to a line, with knots at quantiles of the values.

    Across a vast gap, as to a placeholder such as 99999, a cubic would swing so far that it swamped
    the rest of the curve. So the spline lives on an axis on which such gaps are shortened.
    """
    widest = _WIDEST_GAP * np.ptp(_quantiles(values, [0.25, 0.75]))
    axis = np.append(0, np.minimum(np.diff(values), widest).cumsum())
    axis /= axis[-1]
    knots = _quantiles(axis, np.linspace(0, 1, min(n_knots, len(values))))
    shortened = np.flatnonzero(np.diff(values) > widest)
    points = np.concatenate([_subdivided(knots), axis[shortened], axis[shortened + 1]])
    grid, kept = np.unique(np.interp(points, axis, values), return_index=True)
    table = _penalised_splines(knots, points[kept], np.interp(knots, axis, values))
    return _normalised(Curves(column, grid, table), values, remove=grid - grid[0])


@cache
def _in_rank(n_knots: int) -> tuple[Array, Array]:
    """Return some ranks from 0 to 1, and a line and the splines at those."""
    knots = np.linspace(0, 1, n_knots)
    ranks = _subdivided(knots)
    straight = ranks - 0.5
    curved = _penalised_splines(knots, ranks, knots)
    size = np.linalg.norm(curved) / len(ranks) ** 0.5
    return ranks, np.column_stack([straight / straight.std(), curved / (size or 1)])


def ranked(column: int, values: Array, n_knots: int) -> Curves:
    """Return a line and a spline in the values' rank, which level off beyond them.

    Ranks give the bulk of a skewed column as much detail as its tail, and outliers no leverage.
    """
    ranks, table = _in_rank(min(n_knots, len(values)))
    grid = _quantiles(values, ranks)
    span = np.ptp(grid)
    padded = np.concatenate([[grid[0] - span], grid, [grid[-1] + span]])
    return _normalised(Curves(column, padded, np.pad(table, ((1, 1), (0, 0)), "edge")), values)


def spike(column: int, values: Array, at: float) -> Curves:
    """Return a function that is 1 at one of the values, and 0 from just beside it."""
    reach = _SPIKE_REACH * np.abs(values[values != at] - at).min()
    return Curves(column, at + reach * np.arange(-2, 3), np.eye(5)[:, [2]])


def cycle(column: int, values: Array, period: float, n_knots: int) -> Curves:
    """Return a Fourier series, whose harmonic k has the roughness k to the fourth."""
    harmonics = np.arange(1, max(n_knots // 2, 1) + 1)
    grid = np.linspace(0, period, 2 * len(harmonics) * _points_per_knot(n_knots) + 1)
    angles = np.outer(2 * np.pi / period * grid, harmonics)
    table = np.stack([np.cos(angles), np.sin(angles)], axis=2) / harmonics[:, None] ** 2
    return _normalised(Curves(column, grid, table.reshape(len(grid), -1), period), values)
