"""A distribution that is known by simulation."""

from typing import Any, Self

import numpy as np

from .._typing import Array, Values
from .base import Distribution


class Sampled(Distribution):
    """For each row, the distribution of some equally likely draws.

    Parameters
    ----------
    draws : ndarray of shape (n_rows, n_draws)
        Each column is one outcome of all the rows together, so it keeps their dependence.
    kind : {"continuous", "discrete", "mixed"}, default="continuous"
    groups : ndarray of shape (n_rows,), optional
        A label for each row.

    Examples
    --------
    >>> Sampled(np.array([[4.0, 1.0, 2.0, 2.0]]), "discrete").cdf(2)
    array([0.75])
    """

    def __init__(self, draws: Array, kind: str = "continuous", groups: Array | None = None) -> None:
        self.draws, self.kind, self.groups = draws, kind, groups

    def __len__(self) -> int:
        return len(self.draws)

    def _take(self, rows: Any) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.draws[rows], self.kind, groups)

    def _share_below(self, y: Values, side: Any) -> Array:
        y = y + np.zeros(len(self))
        counts = [row.searchsorted(at, side) for row, at in zip(np.sort(self.draws), y.T)]
        return np.reshape(counts, y.T.shape).T / self.draws.shape[1]

    def _logpdf(self, y: Array) -> Array:
        if self.kind != "discrete":
            raise ValueError("A simulated distribution has no density. Use cdf, ppf or crps.")
        return np.log(self._share_below(y, "right") - self._share_below(y, "left"))

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        below = self._share_below(y, "right")
        share = 1 - below if upper else below
        return np.log(share) if log else share

    def _ppf(self, q: Values) -> Array:
        places = np.maximum(np.ceil(q * self.draws.shape[1]) - 1, 0).astype(int)
        return np.sort(self.draws)[np.arange(len(self)), places]

    def _crps(self, y: Array) -> Array:
        count = self.draws.shape[1]
        # The CRPS is E|Y - y| - E|Y - Y'| / 2 (Gneiting and Raftery, 2007).
        half_gap = np.sort(self.draws) @ (2 * np.arange(count) + 1 - count) / count**2
        return np.abs(self.draws - y[:, None]).mean(axis=1) - half_gap

    def mean(self) -> Array:
        return self.draws.mean(axis=1)

    def var(self) -> Array:
        return self.draws.var(axis=1)
