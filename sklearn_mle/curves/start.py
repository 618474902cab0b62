"""Start values for a curve, found from the data and the function alone.

Arguments that enter linearly need no start: linear least squares gives them for any values of the
others (variable projection; Golub and Pereyra, 1973). The others are drawn from the magnitudes of
x and y, so that the search follows any change of units. Each round improves one draw a coordinate
at a time, and then descends from it by Levenberg-Marquardt.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from .._typing import Array
from ..data.rows import Block
from .least_squares import levenberg_marquardt
from .predictor import RELATIVE_STEP, jacobian, read_only

#: Takes X and the arguments, and returns the weighted curve.
Curve = Callable[[Array, Array], Array]

#: The powers of x and of y that an argument's unit may hold, and how often each is drawn.
_X_POWERS = {0: 0.28, 1: 0.28, -1: 0.28, 2: 0.06, -2: 0.06, -3: 0.04}
_Y_POWERS = {0: 0.8, 1: 0.12, -1: 0.08}
#: The share of draws that are negative, and the standard deviation of their logs about the unit.
_NEGATIVE_SHARE, _LOG_DEVIATION = 0.25, 1.5
#: The values tried for one coordinate, and the Levenberg-Marquardt iterations, in one round.
_DRAWS, _ITERATIONS = 20, 40
#: The most rounds for each nonlinear argument, and how many must reach the best fit to end sooner.
_ROUNDS, _AGREEMENTS = 12, 3
#: Sums of squares are equal within this share, or within this share of y's own.
_TIE, _EXACT = 1e-6, 1e-20
#: Each descent goes well beyond a tie, so that two which reach one minimum are seen to agree.
_DESCENT_TOLERANCE = _TIE / 100
#: Below this share of a curve's size, a departure from a straight line is rounding.
_ROUNDING = 1e-11
#: A column with no more distinct values than this may hold codes.
_MOST_CODES = 10
#: The rows in a running median, and the standard deviations from it that make an outlier.
_WINDOW, _OUTLYING = 5, 10
#: The median size of a standard normal value.
NORMAL_MAD = 0.6745


class Proposals:
    """Random values of the arguments, in the units of the data and inside the bounds."""

    def __init__(self, rows: Block, bounds: Array) -> None:
        self.generator, self.bounds = np.random.default_rng(0), bounds
        varying = np.ptp(rows.X, axis=0) > 0
        self.X = rows.X[:, varying] if varying.any() else np.array([[0.0], [1.0]])
        self.ranges, self.y_size = np.ptp(self.X, axis=0), float(np.abs(rows.y).max()) or 1.0

    def _powers(self, shares: dict[int, float], size: int) -> Array:
        return self.generator.choice(list(shares), size, p=list(shares.values()))

    def values(self, index: int, size: int) -> Array:
        """Return values of one argument."""
        generator, (low, high) = self.generator, self.bounds[:, index]
        row, column = generator.integers(self.X.shape, size=(size, 2)).T
        x, x_power = self.X[row, column], self._powers(_X_POWERS, size)
        # A position is like a value of x. A width or a period is some part of its range.
        position = (generator.random(size) < 0.5) & (x != 0)
        length = self.ranges[column] * len(self.X) ** -generator.random(size)
        values = np.where(position, x, length) ** x_power
        values *= self.y_size ** self._powers(_Y_POWERS, size)
        factors = generator.lognormal(0, _LOG_DEVIATION, size)
        factors[generator.random(size) < _NEGATIVE_SHARE] *= -1
        values *= np.where(position & (x_power == 1), 1, factors)
        if high - low < np.inf:
            inside = generator.uniform(low, high, size)
        else:
            inside = low + np.abs(values) if low > -np.inf else high - np.abs(values)
        return np.where((low < values) & (values < high), values, inside)

    def points(self, base: Array, indices: Array, size: int) -> Array:
        """Return copies of a point, with some of its coordinates drawn afresh."""
        points = np.tile(base, (size, 1))
        for index in indices:
            points[:, index] = self.values(index, size)
        return points

    def improve(self, loss: Callable[[Array], float], point: Array, indices: Array) -> Array:
        """Draw these coordinates together and then in turn, keeping the best point each time."""
        point = min(self.points(point, indices, _DRAWS), key=loss)
        for index in self.generator.permutation(indices):
            point = min([point, *self.points(point, np.array([index]), _DRAWS)], key=loss)
        return point


def _guarded(curve: Curve, X: Array, values: Array) -> Array:
    """Return NaN where the function refuses a guess, as those of `math` do."""
    try:
        return curve(X, values)
    except Exception:  # a fault of the function's own shows again in the fit
        return np.full(len(X), np.nan)


def _is_linear(function: Callable[[Array], Array], points: Array, indices: list[int]) -> bool:
    """Return whether the function is straight in these coordinates, wherever it is finite."""
    seen = False
    for point, other in zip(points, points[::-1]):
        step = np.zeros(len(point))
        step[indices] = (other - point)[indices] / 2
        first, middle, last = (function(point + count * step) for count in range(3))
        size = np.max(np.abs(first) + np.abs(last))
        if np.abs(first + last - 2 * middle).max() > _ROUNDING * size:
            return False
        seen |= 0 < size < np.inf
    return seen


def _linear_arguments(function: Callable[[Array], Array], points: Array, among: Array) -> list[int]:
    """Return arguments in which, all together, the function is straight. Earlier ones go first."""
    linear: list[int] = []
    for index in among.tolist():
        if _is_linear(function, points, [*linear, index]):
            linear.append(index)
    return linear


@dataclass(frozen=True)
class _Projection:
    """Least squares on some rows, with the linear arguments solved for."""

    function: Callable[[Array], Array]
    target: Array
    bounds: Array
    #: The linear arguments, and two values of each that are within its bounds.
    linear: list[int]
    origins: Array
    steps: Array

    def solve(self, point: Array) -> tuple[Array, Array]:
        """Return the point with its best linear arguments, and its residuals."""
        point = point.copy()
        point[self.linear] = self.origins
        offset = self.function(point)
        residuals, basis = self.target - offset, np.empty((len(self.linear), len(offset)))
        for row, index, origin, step in zip(basis, self.linear, self.origins, self.steps):
            point[index] = origin + step
            row[:], point[index] = (self.function(point) - offset) / step, origin
        lengths = np.sqrt(np.einsum("ij,ij->i", basis, basis))
        if not self.linear or not np.isfinite(lengths.sum()):
            return point, residuals + lengths.sum()
        lengths[lengths == 0] = 1
        basis /= lengths[:, None]
        gram = basis @ basis.T
        gram.flat[:: len(gram) + 1] += _ROUNDING  # terms may coincide
        solution = lapack.dposv(gram, basis @ residuals)[1] / lengths
        point[self.linear] = values = (self.origins + solution).clip(*self.bounds[:, self.linear])
        return point, residuals - ((values - self.origins) * lengths) @ basis

    def loss(self, point: Array) -> float:
        residuals = self.solve(point)[1]
        return total if (total := float(residuals @ residuals)) < np.inf else np.inf

    def descend(self, point: Array, indices: Array) -> Array:
        """Return the nearest minimum in these coordinates."""
        start, bounds = point[indices], self.bounds[:, indices]

        def solved(values: Array) -> tuple[Array, Array]:
            moved = point.copy()
            moved[indices] = values.clip(*bounds)
            return self.solve(moved)

        point, residuals = solved(start)
        if not (0 < len(indices) <= len(residuals) and np.isfinite(residuals).all()):
            return point
        # MINPACK's difference steps are relative, which would not do for a time stamp.
        units = jacobian(lambda v: solved(v)[1], start, residuals, bounds)[1] / RELATIVE_STEP
        units = np.minimum(units, np.abs(start) + (start == 0))
        reached = levenberg_marquardt(
            lambda scaled: solved(start + units * (scaled - 1))[1],
            np.ones(len(start)),
            _ITERATIONS * (len(start) + 1),
            _DESCENT_TOLERANCE,
        )
        return solved(start + units * (reached - 1))[0]


def _jittered(X: Array, generator: np.random.Generator) -> Array:
    """Move each value up to half way to its neighbours.

    On a regular grid, an aliased frequency fits as well as the true one. Off the grid it does not.
    """
    X = X.copy()
    for column in X.T:
        levels, ranks = np.unique(column, return_inverse=True)
        if len(levels) > _MOST_CODES:
            moved = ranks + generator.uniform(-0.5, 0.5, len(X))
            column[:] = np.interp(moved, np.arange(len(levels)), levels)
    return read_only(X)


def _lacks_fit(X: Array, residuals: Array) -> bool:
    """Return whether neighbours along any column have like residuals (von Neumann, 1941)."""
    ordered = residuals[np.argsort(X, axis=0, kind="stable")]
    products = np.sum(ordered[1:] * ordered[:-1], axis=0)
    standard_error = (residuals @ residuals) / np.sqrt(len(X))
    return bool(products.max() > 2 * standard_error)


def without_outliers(rows: Block) -> Block:
    """Replace wild values of y by the running median along the first column (Hampel's filter)."""
    order, medians = np.argsort(rows.X[:, 0], kind="stable"), np.empty(len(rows.y))
    # SciPy 1.15.0's median_filter writes past its buffer on short input.
    windows = sliding_window_view(np.pad(rows.y[order], _WINDOW // 2, "reflect"), _WINDOW)
    medians[order] = np.median(windows, axis=1)
    gaps = np.abs(rows.y - medians)
    # A value that is its own median says nothing of the noise.
    wild = gaps > _OUTLYING * np.median(gaps[gaps > 0] if gaps.any() else gaps) / NORMAL_MAD
    return rows._replace(y=np.where(wild, medians, rows.y)) if wild.any() else rows


def _plainer(point: Array, indices: Array) -> Iterator[Array]:
    """Yield points that may give the same curve, with a phase reduced or with signs flipped.

    Each builds on any change that the caller has made to ``point``.
    """
    for index in indices:
        if abs(point[index]) > 2 * np.pi:  # it may be a phase
            yield np.where(np.arange(len(point)) == index, point % (2 * np.pi), point)
    for flipped in [*combinations(indices, 1), *combinations(indices, 2)]:
        if point[flipped[0]] < 0:
            yield np.where(np.isin(np.arange(len(point)), flipped), -point, point)


def find_starts(
    curve: Curve, rows: Block, proposals: Proposals, start: Array, unknown: Array
) -> tuple[list[Array], Array]:
    """Return local minima of the sum of squares, best first, and the arguments with no effect.

    Only the ``unknown`` arguments are drawn; the others set out from ``start`` in every round.
    """
    bounds, target = proposals.bounds, rows.weighted(rows.y)
    function, everything = partial(_guarded, curve, rows.X), np.arange(len(start))
    probes = proposals.points(start, everything, _DRAWS)
    idle = np.array([_is_idle(function, probes, index) for index in range(len(start))])
    linear = _linear_arguments(function, probes, everything[~idle])
    nonlinear = np.setdiff1d(everything[~idle], linear)
    drawn = nonlinear[unknown[nonlinear]]

    low, high = bounds[:, linear]
    origins = np.clip(0, low, high)
    reach = np.maximum(proposals.y_size, np.abs(origins))
    steps = np.where(origins < high, 1, -1) * np.minimum(reach, (high - low) / 2)
    exact = _Projection(function, target, bounds, linear, origins, steps)
    off_grid = partial(_guarded, curve, _jittered(rows.X, proposals.generator))
    screen = replace(exact, function=off_grid)
    rounding = _EXACT * (target @ target)

    best = exact.descend(start, nonlinear)
    least, agreements = exact.loss(best), 1
    minima = [(least, best)]
    for turn in range(_ROUNDS * len(drawn)):
        # Every other round keeps half of the best point, such as one of two peaks.
        half = proposals.generator.permutation(drawn)[: (len(drawn) + 1) // 2]
        fresh = turn % 2 == 0 or len(drawn) == 1
        point = proposals.improve(screen.loss, *((start, drawn) if fresh else (best, half)))
        point = exact.descend(point, nonlinear)
        minima.append((loss := exact.loss(point), point))
        if loss < least * (1 - _TIE) - rounding:
            best, least, agreements = point, loss, 1
        elif loss <= least * (1 + _TIE) + rounding < np.inf:
            agreements += fresh
            # Off the grid an alias loses. Single precision lets the first stand in a near tie.
            best = min(best, point, key=lambda tied: np.float32(screen.loss(tied)))
        if agreements < _AGREEMENTS:
            continue
        if least <= rounding or not _lacks_fit(rows.X, exact.solve(best)[1]):
            break
    for point in _plainer(best, drawn):
        inside = ((bounds[0] <= point) & (point <= bounds[1])).all()
        if inside and exact.loss(point) <= least * (1 + _TIE) + rounding:
            best[:] = exact.solve(point)[0]
    others = [point for loss, point in sorted(minima, key=lambda pair: pair[0]) if loss > least]
    return [best, *others], np.flatnonzero(idle & unknown)


def _is_idle(function: Callable[[Array], Array], points: Array, index: int) -> bool:
    """Return whether an argument never changes the function, like one of the noise alone."""
    moved = points.copy()
    moved[:, index] = points[::-1, index]
    pairs = zip(map(function, points), map(function, moved))
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
