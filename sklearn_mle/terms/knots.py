"""The instants at which a process has states: the distinct times of each series."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import Array
from .dynamics import Dynamics


class Steps(NamedTuple):
    """The distinct gaps between knots, of which regular series have few."""

    gaps: Array
    #: Marks those that lead to a series' first knot, from the origin.
    is_first: Array
    #: Which of them leads to each knot.
    taken: Array


class Bridge(NamedTuple):
    """A process's value at some instants, given its states at the knots on either side."""

    #: The places of those states, and the weight of each. Both have shape (instants, 2 * order).
    places: Array
    weights: Array
    #: The variance of the value, given those states.
    variances: Array


@dataclass(frozen=True)
class Knots:
    """An instant is ``series + 1j * time``, since NumPy sorts those by series and then by time."""

    instants: Array
    #: The time at which all the series began.
    origin: float

    @classmethod
    def of(cls, instants: Array) -> "Knots":
        """Return sorted, distinct instants as knots, which began a mean gap before the first."""
        times = np.unique(instants.imag)
        return cls(instants, float(times[0] - np.ptp(times) / max(len(times) - 1, 1)))

    def filled(self, period: float) -> "Knots":
        """Return these and further knots, about a period apart, in every longer gap.

        The process is the same, but no step reaches far, which keeps the band narrow.
        """
        gaps, is_first, taken = self.steps
        counts = np.where(is_first, 1, np.maximum(np.round(gaps / period), 1)).astype(int)
        owners = np.arange(len(taken)).repeat(counts[taken])
        before = counts[taken].cumsum()[owners] - 1 - np.arange(len(owners))
        return Knots(
            self.instants[owners] - 1j * before * (gaps / counts)[taken[owners]], self.origin
        )

    @cached_property
    def steps(self) -> Steps:
        series, times = self.instants.real, self.instants.imag
        is_first = np.diff(series, prepend=np.nan) != 0
        gaps = np.where(is_first, np.abs(times - self.origin), np.diff(times, prepend=0))
        distinct, index = np.unique(is_first + 1j * gaps, return_inverse=True)
        return Steps(distinct.imag, distinct.real > 0, index)

    def band(self, blocks: Array) -> Array:
        """Return the triangular band that has a `Dynamics.whitening` block for each of `steps`."""
        index, order = self.steps.taken, blocks.shape[1]
        band = np.zeros((len(index) + 1, order, 2 * order))
        for row, column in zip(*np.tril_indices(order, order, 2 * order)):
            knots = slice(1, None) if column >= order else slice(-1)
            band[knots, column % order, order + row - column] = blocks[index, row, column]
        return band[1:].reshape(-1, 2 * order)

    def bridge(self, dynamics: Dynamics, instants: Array) -> Bridge:
        """Condition on the neighbouring knots, since the process is Markov."""
        order, after = dynamics.order, self.instants.searchsorted(instants, "right")
        sides = np.column_stack([after - 1, after])
        within = sides.clip(0, len(self.instants) - 1)
        offsets = instants[:, None] - self.instants[within]
        has_left, has_right = ((sides == within) & (offsets.real == 0)).T
        since, until = np.abs(offsets.imag.T)
        weights, variances = np.zeros((len(instants), 2, order)), np.zeros(len(instants))
        is_knot = has_left & (since == 0)
        weights[is_knot, 0, 0] = 1

        if (rows := has_left & ~is_knot).any():
            carry, shocks = dynamics.step(since[rows])
            onward, later = dynamics.step(until[rows])
            shared = onward @ shocks * has_right[rows, None, None]
            total = shared @ onward.mT + later + dynamics.jitter
            gain = np.linalg.solve(total, shared[:, :, :1]).mT
            weights[rows] = np.concatenate([carry[:, :1] - gain @ onward @ carry, gain], axis=1)
            variances[rows] = np.maximum(shocks - gain @ shared, 0)[:, 0, 0]
        if (rows := has_right & ~has_left).any():
            carry, shocks = dynamics.step_back(until[rows])
            weights[rows, 1], variances[rows] = carry[:, 0], shocks[:, 0, 0]
        if (rows := ~(has_left | has_right)).any():  # a new series
            variances[rows] = dynamics.marginal(np.abs(instants[rows].imag - self.origin))[:, 0, 0]

        places = within[:, :, None] * order + np.arange(order)
        return Bridge(places.reshape(-1, 2 * order), weights.reshape(-1, 2 * order), variances)
