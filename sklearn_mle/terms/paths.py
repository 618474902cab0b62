"""A fitted process in time: its path as basis functions, and what stays uncertain about it.

Given the other coefficients, the states are normal, with a mean that is linear in those. So a path
is one column for its mean, whose coefficient is 1, and one for how it follows each other
coefficient. What is left has a banded precision, and is independent of all the coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Values
from ..linalg import banded
from .comovement import correlation
from .dynamics import Dynamics, Kind
from .functions import Entries, Number
from .knots import Bridge, Knots

#: Overlapping stretches tell as much as this multiple of the separate ones that fit.
_OVERLAPPING = 1.5


@dataclass(frozen=True)
class Timeline:
    """A process that is not yet fitted. It says where each row lies, and has no effect."""

    process: Kind
    column: int
    #: Functions with a level for each series, or None if there is one series.
    by: Any = None
    #: Whether a `Missing` gives the missing times an effect.
    has_missing: bool = False
    #: Times are rounded to multiples of this, if they are too many to have a state each.
    tick: float | None = None
    #: If the series are a cycle's phases: its period. Each has a state in every period.
    period: float | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 1

    @property
    def factors(self) -> list[Any]:
        """The functions of single columns that it reads."""
        return [Number(self.column), *([self.by] if self.by else [])]

    def instants(self, X: Array) -> tuple[Array, Array]:
        """Mark the rows whose time is known, and return their series and times as in `Knots`."""
        X = X[is_known := ~np.isnan(X[:, self.column])]
        times = X[:, self.column]
        times = times if self.tick is None else np.round(times / self.tick) * self.tick
        if self.by is None:
            return is_known, 1j * times
        # New series get negative numbers, one for each of their codes.
        new = -1 - np.unique(X[:, self.by.column], return_inverse=True)[1]
        series = np.where(self.by.novel(X), new, self.by.at(X).level)
        return is_known, series + 1j * times

    def at(self, X: Array) -> Entries:
        return Entries(np.zeros((len(X), 1)))

    def novel(self, X: Array) -> Values:
        return 0.0 if self.has_missing else np.isnan(X[:, self.column]) * 1.0


@dataclass(frozen=True, kw_only=True)
class Path(Timeline):
    """A fitted process."""

    dynamics: Dynamics
    #: The standard error of the log of each of its parameters.
    errors: Array
    knots: Knots
    #: For each state: its mean, and how that moves with each of the other coefficients.
    table: Array

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.table.shape[1]

    def bridge(self, X: Array) -> Bridge:
        """Return how each row's value follows from the states. A missing time's does not."""
        is_known, instants = self.instants(X)
        known = self.knots.bridge(self.dynamics, instants)
        bridge = Bridge(*(np.zeros((len(X), *each.shape[1:]), each.dtype) for each in known))
        for whole, part in zip(bridge, known):
            whole[is_known] = part
        return bridge

    def at(self, X: Array) -> Entries:
        places, weights, _ = self.bridge(X)
        values = _weighted_sums(places, weights, self.table)
        if np.any(novel := self.novel(X)):
            values[novel > 0] = self.table[:: self.dynamics.order].mean(axis=0)
        return Entries(values)

    def unsettled(self, X: Array) -> Array:
        """Return the variance of each row's shocks, over the root of its degrees of freedom.

        A variance over some horizon is known from the overlapping stretches of that length that the
        history holds (Lo and MacKinlay, 1988). An autoregression's stops growing after its range.
        """
        times, (_, is_first, index) = self.knots.instants.imag, self.knots.steps
        horizon = np.fmax(X[:, self.column] - times.max(), 0)
        if self.process == "autoregression":
            horizon = np.minimum(horizon, self.dynamics.values[1])
        history = _OVERLAPPING * (np.ptp(times) * np.count_nonzero(is_first[index]) or np.inf)
        return self.bridge(X).variances * np.sqrt(horizon / history)

    def shocks(self, X: Array, random: np.random.Generator, count: int) -> Array:
        """Return joint draws of some rows' deviations from their means given the states."""
        (is_known, instants), draws = self.instants(X), np.zeros((len(X), count))
        is_panel = self.period is None and len(np.unique(instants.real)) > 1
        draw = self._shocks_together if is_panel else self._shocks_apart
        draws[is_known] = draw(instants, random, count)
        return draws

    def _shocks_apart(self, instants: Array, random: np.random.Generator, count: int) -> Array:
        """Return what a path drawn from the prior has beyond its own states (Matheron's rule)."""
        order = self.dynamics.order
        places, weights, _ = self.knots.bridge(self.dynamics, instants)
        neighbours = self.knots.instants[places // order]
        grid = Knots(np.union1d(instants, neighbours), self.knots.origin)
        band = grid.band(self.dynamics.whitening(*grid.steps[:2]))
        states = banded.solve_triangular(band, random.standard_normal((count, len(band))).T)
        on_grid = grid.instants.searchsorted(neighbours) * order + places % order
        drawn = states[grid.instants.searchsorted(instants) * order]
        return drawn - _weighted_sums(on_grid, weights, states)

    def _shocks_together(self, instants: Array, random: np.random.Generator, count: int) -> Array:
        """Return such draws, with a share of each later row's variance common to all series."""
        fitted, apart = self.knots.instants, self._shocks_apart(instants, random, count)
        latest = fitted[fitted.imag.argmax()]
        if not (is_later := instants.imag > latest.imag).any():
            return apart
        common = latest.real + 1j * instants.imag[is_later]  # as if all were the latest series
        horizon = np.mean(common.imag - latest.imag)
        share = correlation(fitted, self.table[:: self.dynamics.order, 0], horizon)
        least, own = (
            self.knots.bridge(self.dynamics, each).variances[:, None]
            for each in (common, instants[is_later])
        )
        apart[is_later] *= np.sqrt(np.fmax(1 - share * least / own, 0))
        apart[is_later] += np.sqrt(share) * self._shocks_apart(common, random, count)
        return apart


def _weighted_sums(places: Array, weights: Array, table: Array) -> Array:
    """Return, for each row, a weighted sum of some of a table's rows."""
    pointers = np.arange(0, places.size + 1, places.shape[1])
    entries = weights.ravel(), places.ravel(), pointers
    return sparse.csr_array(entries, (len(places), len(table))) @ table


@dataclass(frozen=True)
class Wander:
    """How far a model's paths may lie from their columns, at the knots and between or past them."""

    paths: tuple[Path, ...]
    #: The parameter that each path adds to, and the places of its states in the band.
    parameters: tuple[int, ...]
    places: tuple[Array, ...]
    #: The banded Cholesky factor of the states' precision, given the coefficients.
    factor: Array
    #: What multiplies the errors of a normal model after its last time, noise and all.
    volatility: float = 1.0

    @cached_property
    def _covariance(self) -> Array:
        """The inverse's band, wide enough for all the states on both sides of a gap."""
        more = sum(path.dynamics.order for path in self.paths)
        return banded.Cholesky(np.pad(self.factor, ((0, 0), (0, more)))).inverse()

    @property
    def columns(self) -> list[int]:
        """The columns of X that the paths read."""
        return sorted({factor.column for path in self.paths for factor in path.factors})

    @property
    def span(self) -> tuple[float, float]:
        """The first path's earliest and latest time."""
        times = self.paths[0].knots.instants.imag
        return float(times.min()), float(times.max())

    @property
    def column(self) -> int:
        """The first path's column of times."""
        return self.paths[0].column

    def widening(self, X: Array) -> Array:
        """Return `volatility` for the coded rows that it applies to, and 1 for the others."""
        return np.where(X[:, self.column] > self.span[1], self.volatility, 1.0)

    def members(self, parameter: int) -> Iterator[tuple[Path, Array]]:
        """Yield one parameter's paths, each with its `places`."""
        each = zip(self.paths, self.places, self.parameters)
        return ((path, places) for path, places, own in each if own == parameter)

    def _bridge(self, X: Array, parameter: int) -> Bridge:
        """Return the bridge of the sum of one parameter's paths, with places in the band."""
        bridges = [(path.bridge(X), places) for path, places in self.members(parameter)]
        return Bridge(
            np.hstack([places[bridge.places] for bridge, places in bridges]),
            np.hstack([bridge.weights for bridge, _ in bridges]),
            np.sum([bridge.variances for bridge, _ in bridges], axis=0),
        )

    def variances(self, X: Array, parameter: int) -> Array:
        """Return what the paths add to the variance of one parameter, in some coded rows."""
        places, weights, shocks = self._bridge(X, parameter)
        width, total = self._covariance.shape[1] - 1, np.zeros(len(X))
        is_far = np.zeros(len(X), bool)
        for a, b in combinations_with_replacement(np.flatnonzero(weights.any(axis=0)), 2):
            products = (1 + (a != b)) * weights[:, a] * weights[:, b]
            entries = banded.positions(places[:, a], places[:, b], width)
            total += products * self._covariance.take(entries, mode="clip")
            is_far |= (np.abs(places[:, a] - places[:, b]) > width) & (products != 0)
        for row in np.flatnonzero(is_far):  # as when one series ended long before a shared path
            first = places[row, weights[row] != 0].min()
            column = np.bincount(places[row], weights[row], len(self.factor))[first:, None]
            total[row] = np.square(banded.solve_triangular(self.factor[first:], column)).sum()
        return np.maximum(total, 0) + shocks

    def draw(self, X: Array, parameter: int, random: np.random.Generator, count: int) -> Array:
        """Return joint draws with those variances, of shape (rows, count)."""
        places, weights, _ = self._bridge(X, parameter)
        draws: Any = sum(path.shocks(X, random, count) for path, _ in self.members(parameter))
        if (kept := banded.needed(self.factor, places[weights != 0])).any():
            shocks = random.standard_normal((count, kept.sum())).T
            states = banded.solve_triangular(self.factor[kept], shocks, transposed=True)
            draws += _weighted_sums(np.maximum(kept.cumsum()[places] - 1, 0), weights, states)
        return draws
