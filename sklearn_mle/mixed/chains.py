"""The states of a process in time as a grouping's effects, and their Markov prior.

A triangular band L turns the states into independent shocks, so their precision is ``L' L``.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..linalg import banded
from ..terms.dynamics import PARAMETERS, Dynamics
from ..terms.knots import Knots
from ..terms.paths import Timeline

#: The first guess at an autoregression's range, in typical gaps.
_FEW_GAPS = 3.0
#: The difference step in the log of a parameter.
_STEP = 1e-5


class Chain:
    """One process, with a state at each distinct time of each series."""

    def __init__(self, timeline: Timeline, parameter: int, X: Array) -> None:
        self.timeline, self.parameters = timeline, (parameter,)
        is_known, instants = timeline.instants(X)
        knots, self.order = Knots.of(np.unique(instants)), 1 + (timeline.process == "trend")
        self.knots = knots if timeline.period is None else knots.filled(timeline.period)
        #: As in a `Grouping` with one effect, whose levels are the states.
        self.values, self.codes = is_known[None] * 1.0, np.zeros(len(X), int)
        self.codes[is_known] = self.knots.instants.searchsorted(instants) * self.order
        self.size = self.n_levels = len(self.knots.instants) * self.order
        has_start = timeline.by is not None and timeline.process != "autoregression"
        self.n_entries = len(PARAMETERS[timeline.process]) + has_start

    @cached_property
    def pairs(self) -> Array:
        """For each knot, the states of the one before it and then its own."""
        first = np.arange(0, self.size, self.order, dtype=np.int32)
        return np.maximum(first[:, None] + np.arange(-self.order, self.order, dtype=np.int32), 0)

    @cached_property
    def _pattern(self) -> tuple[Array, Array]:
        pointers = np.arange(self.size + 1, dtype=np.int32) * 2 * self.order
        return self.pairs.repeat(self.order, axis=0).ravel(), pointers

    @cached_property
    def by_gap(self) -> Any:
        """The matrix that sums over the knots that each distinct gap leads to."""
        taken = self.knots.steps.taken
        return sparse.csc_array((np.ones(len(taken)), taken, np.arange(len(taken) + 1)))

    def matrix(self, blocks: Array) -> Any:
        """Return the sparse matrix that has one of some blocks at each knot, by its gap."""
        entries = blocks.take(self.knots.steps.taken, axis=0).ravel()
        return sparse.csr_array((entries, *self._pattern), (self.size, self.size))

    def times(self, blocks: Array, states: Array) -> Array:
        """Multiply the states by the sum of a square block at each of `pairs`, by its gap."""
        own = np.einsum("kab,kb->ka", blocks.take(self.knots.steps.taken, 0), states[self.pairs])
        return np.bincount(self.pairs.ravel(), own.ravel(), self.size)

    def guess(self, spread: float, resolution: float) -> Dynamics:
        """Return a process that could explain the residuals' spread, or their differences.

        A slope is first taken to last, which leaves the briefer swings to an autoregression.
        """
        gaps, is_first, index = self.knots.steps
        span, between = np.ptp(self.knots.instants.imag), gaps[index[~is_first[index]]]
        gap = float(np.median(between)) if len(between) else span
        if self.timeline.process == "autoregression":
            return Dynamics("autoregression", np.array([resolution, _FEW_GAPS * gap]), resolution)
        values, length = [spread / np.sqrt(span)], span / 2
        values += [values[0] / np.sqrt(2 * length), length] * (self.order - 1) + [spread]
        return Dynamics(self.timeline.process, np.array(values[: self.n_entries]), resolution)

    @cached_property
    def is_range(self) -> Array:
        """Marks the entry that is the log of a range. The others are those of deviations."""
        names = (*PARAMETERS[self.timeline.process], "start std")[: self.n_entries]
        return np.char.endswith(names, "range")

    @cached_property
    def to_logs(self) -> Array:
        """The map from the entries to the parameters' logs.

        The entry before a range is for the deviation of the shocks, which the data tell far better
        than that of the process.
        """
        return np.eye(self.n_entries) + np.diag(self.is_range[1:] / 2, 1)

    def prior(self, entries: Array, guess: Dynamics) -> "MarkovPrior":
        """Return the prior whose parameters are so far from a guess, in their logs."""
        return MarkovPrior(
            self, replace(guess, values=guess.values * np.exp(self.to_logs @ entries))
        )


class MarkovPrior:
    """It answers as a grouping's `Prior` does.

    It needs a matrix M of second moments only through ``trace(D M L')``, where D is L and then its
    derivative in each entry. So its moments are those few numbers.
    """

    def __init__(self, chain: Chain, dynamics: Dynamics) -> None:
        self.chain, self.dynamics = chain, dynamics
        gaps, is_first, index = chain.knots.steps

        moves = _STEP * np.eye(chain.n_entries) @ chain.to_logs.T
        nearby = dynamics.values * np.exp([0 * moves[0], *moves, *-moves])
        blocks = replace(dynamics, values=nearby.T[..., None]).whitening(gaps, is_first)
        above, below = np.split(blocks[1:], 2)
        #: The blocks of L for each distinct gap, and then those of its derivatives.
        self.blocks = np.concatenate([blocks[:1], (above - below) / (2 * _STEP)])
        self._whitening = chain.matrix(self.blocks[0])
        diagonals, counts = self.blocks.diagonal(chain.order, 2, 3), np.bincount(index)
        self._expected = (diagonals[1:] / diagonals[0]).sum(axis=2) @ counts
        #: Minus the log of the normalising constant.
        self.cost = -counts @ np.log(diagonals[0]).sum(1)

    @cached_property
    def products(self) -> Array:
        """``D' L`` for each D and gap. The first are the blocks of the precision."""
        return self.blocks.mT @ self.blocks[0]

    def pull(self, states: Array) -> Array:
        return self.chain.times(self.products[0], states[0])

    def moments(self, left: Array, right: Array) -> Array:
        shape = -1, self.chain.order, left[0].size // self.chain.size
        shocks, states = (self._whitening @ right[0]).reshape(shape), left[0].reshape(shape)
        products = np.zeros((len(states), *self.blocks.shape[2:]))
        products[1:, :, : shape[1]] = shocks[1:] @ states[:-1].mT
        products[:, :, shape[1] :] = shocks @ states.mT
        sums = self.chain.by_gap @ products.reshape(len(products), -1)
        return self.blocks.reshape(len(self.blocks), -1) @ sums.ravel()

    def squares(self, moments: Array) -> float:
        return moments[0]

    def shortfall(self, moments: Array) -> Array:
        return self._expected - moments[1:]

    def gradient(self, shortfall: Array) -> Array:
        return -shortfall

    def bending(self, shortfall: Array) -> Array:
        return np.zeros((len(shortfall),) * 2)

    def profile(self, states: Array) -> tuple[Array, Array]:
        border = np.array([self.chain.times(p + p.mT, states[0]) for p in self.products[1:]]).T
        band = self.chain.knots.band(self.blocks[0])
        moves = banded.solve_triangular(band, border, transposed=True)
        return border, moves.T @ moves
