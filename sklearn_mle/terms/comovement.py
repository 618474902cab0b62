"""How far the series of a panel move together.

Their paths are fitted as independent, which keeps the precision a band. Each one's forecast is then
right by itself, but a total over them is too sure if they share their shocks, as shops share a
recession. So the shocks to come are given the correlation that the fitted paths show.
"""

import numpy as np

from .._typing import Array

#: The paths' changes are compared from so many evenly spaced times.
_STARTS = 100
#: A change is over at most this share of the history, so that there are several separate ones.
_LONGEST = 0.25


def correlation(instants: Array, values: Array, horizon: float) -> float:
    """Return the mean correlation of two series' changes over a horizon, if it is positive.

    The paths have these values at these instants, which are as in `Knots`.
    """
    times, breaks = instants.imag, np.flatnonzero(np.diff(instants.real)) + 1
    lag = min(horizon, _LONGEST * np.ptp(times))
    ends = np.add.outer([0, lag], np.linspace(times.min(), times.max() - lag, _STARTS))
    paths = zip(np.split(times, breaks), np.split(values, breaks))
    changes = np.vstack([np.diff(np.interp(ends, *path, np.nan, np.nan), axis=0) for path in paths])
    squares, n_others = np.nansum(changes**2, axis=0), np.isfinite(changes).sum(axis=0) - 1
    products = np.nansum(changes, axis=0) ** 2 - squares
    return float(np.clip(products.sum() / (n_others @ squares or 1), 0, 1))
