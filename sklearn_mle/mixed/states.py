"""The curvature of the log posterior of some processes' states, which is a band.

In order of time, a state meets only its neighbours. Series that share no process come one by one.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..linalg import banded
from .chains import Chain, MarkovPrior
from .curvature import Weights
from .groupings import Effects

#: The most entries that the band may have, unless it is as narrow as one series' would be.
MOST_ENTRIES, _NARROW = 30_000_000, 16
_TOO_WIDE = (
    "These time terms link too many states to be fitted together. That happens when a path is "
    "shared by very many series that have their own too, or when the terms differ in their time or "
    "their by. Give them all the same time and by, and use a Smooth for what the series share."
)


class Scatter(NamedTuple):
    """A linear map that adds entries of a vector of some length to places in a flattened band."""

    places: Array
    sources: Array
    length: int

    def add(self, values: Array, band: Array) -> None:
        np.add.at(band, self.places, values[self.sources])

    def transposed_times(self, band: Array) -> Array:
        return np.bincount(self.sources, band[self.places], self.length)


class States(Effects):
    """The states of several chains, and the linear maps that add their curvature to the band."""

    groupings: Sequence[Any]

    def __init__(self, chains: Sequence[Chain]) -> None:
        super().__init__(chains)
        instants = np.concatenate([c.knots.instants.repeat(c.order) for c in chains])
        are_apart = len({getattr(c.timeline.by, "column", None) for c in chains}) == 1
        #: The states in the band's order, and the place of each there.
        self.order = np.argsort(instants if are_apart else instants.imag, kind="stable")
        self.places = np.empty(self.size, np.int32)
        self.places[self.order] = np.arange(self.size)

        steps = [self._links(chain, part) for chain, part in zip(chains, self.parts)]
        rows = {key: self._meetings(*key) for key in product(self.designs, repeat=2)}
        every = [*steps, *rows.values()]
        self.width = max(int(np.abs(a - b).max(initial=0)) for a, b, *_ in every)
        if self.width > _NARROW and self.size * self.width > MOST_ENTRIES:
            raise ValueError(_TOO_WIDE)
        #: From the blocks of each chain's precision to the band, and from each row's weights.
        self.of_steps = [self._scatter(*each) for each in steps]
        self.of_rows = {key: self._scatter(*each) for key, each in rows.items()}

    def _links(self, chain: Chain, part: slice) -> tuple[Any, ...]:
        """Return the pairs of states that a prior links, and the entries of its blocks that do."""
        _, is_first, index = chain.knots.steps
        places, length = self.places[part][chain.pairs], 2 * chain.order
        a, b = np.tril_indices(length)
        kept = ~(is_first[index, None] & (b < chain.order))
        sources = np.add.outer(index * length**2, a * length + b, dtype=np.int32, casting="unsafe")[
            kept
        ]
        return places[:, a][kept], places[:, b][kept], sources, len(is_first) * length**2

    def _meetings(self, i: int, j: int) -> tuple[Any, ...]:
        """Return the pairs of states in two parameters that some row reads, and those rows."""
        found = []
        for (first, left, a), (second, right, b) in product(self.slots, repeat=2):
            if (first, second) == (i, j):
                rows = np.flatnonzero(left * right * (self.places[a] >= self.places[b]))
                found.append((self.places[a[rows]], self.places[b[rows]], rows))
        return *map(np.concatenate, zip(*found)), len(left)

    def _scatter(self, a: Array, b: Array, sources: Array, count: int) -> Scatter:
        return Scatter(banded.positions(a, b, self.width), sources.astype(a.dtype), count)


class BandCurvature:
    """The factor of ``Z' W Z`` plus the priors' precisions. It answers as a `Curvature` does."""

    def __init__(self, states: States, weights: Weights, priors: Sequence[MarkovPrior]) -> None:
        self.states, self.priors = states, priors
        band = np.zeros(states.size * (states.width + 1))
        for key, scatter in states.of_rows.items():
            scatter.add(weights[key], band)
        for scatter, prior in zip(states.of_steps, priors):
            scatter.add(prior.products[0].ravel(), band)
        self.factor = banded.Cholesky.of(band.reshape(states.size, -1))
        #: It is NaN unless the curvature is positive definite.
        self.half_log_determinant = float(np.log(self.factor.band[:, 0]).sum())

    def solve(self, values: Array) -> Array:
        """Return the inverse's product with a vector, or with some columns."""
        return self.factor.solve(values[self.states.order])[self.states.places]

    @cached_property
    def _folded(self) -> Array:
        """The inverse's band, in which an entry off the diagonal stands for its mirror too."""
        band = self.factor.inverse()
        band[:, 1:] *= 2
        return band.ravel()

    def level_sums(self) -> list[Array]:
        """Return each chain's posterior covariance, as its prior's moments."""
        sums = []
        for scatter, prior in zip(self.states.of_steps, self.priors):
            symmetric = (prior.products + prior.products.mT) / 2
            sums.append(
                symmetric.reshape(len(symmetric), -1) @ scatter.transposed_times(self._folded)
            )
        return sums

    def row_covariances(self) -> Weights:
        """Return each row's covariance of the parameters that have states, both ways round."""
        sums = {key: own.transposed_times(self._folded) for key, own in self.states.of_rows.items()}
        return {(i, j): (sums[i, j] + sums[j, i]) / 2 for i, j in sums}
