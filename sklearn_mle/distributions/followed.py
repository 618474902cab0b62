"""The distribution of what a follow-up study records: delayed entry, and times with events."""

from typing import Any, Self

import numpy as np

from .._typing import Array, Values
from ..families.observed import OPEN, Censoring, as_intervals, check_events
from .base import Distribution
from .recorded import Recorded


class Followed(Recorded):
    """As `Recorded`, but each row may have its own lower truncation limit.

    With ``censoring="right"``, `logpdf` also takes (n, 2) times and events.

    Examples
    --------
    >>> from sklearn_mle.distributions import Mixture
    >>> from sklearn_mle.families import Weibull
    >>> exponential = Mixture(Weibull(), np.zeros((2, 1, 2)))
    >>> Followed(exponential, "right", np.array([0.0, 2.0]), np.inf).logpdf([[3, 0], [3, 0]])
    array([-3., -1.])
    """

    def __init__(
        self, underlying: Distribution, censoring: Censoring, entry: Values, high: float
    ) -> None:
        self.given, self.entry = censoring, entry
        recorded: Censoring = "interval" if censoring == "right" else censoring
        super().__init__(underlying, recorded, (entry, high))

    def _take(self, rows: Any) -> Self:
        entry = self.entry[rows] if np.ndim(self.entry) else self.entry
        return type(self)(self.underlying._take(rows), self.given, entry, self.truncation[1])

    def _bounds(self, y: Array) -> tuple[Array, Array]:
        if self.given == "right" and y.shape[:-1] == (2,):
            check_events(y.T)
            y = as_intervals(y.T, self.underlying.kind).T
        return super()._bounds(y)

    def _far_quantiles(self, rows: Array, q: Array, upper: Array) -> Array:
        entries, result = np.broadcast_to(self.entry, len(self))[rows], np.empty(len(rows))
        for entry in np.unique(entries):
            alike = Recorded(self.underlying, OPEN, (entry, self.truncation[1]))
            own = entries == entry
            result[own] = alike._far_quantiles(rows[own], q[own], upper[own])
        return result
