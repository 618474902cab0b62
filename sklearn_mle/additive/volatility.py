"""Let forecasts take the size of the latest errors, since calm and wild spells last.

That size is an exponentially weighted mean of the left-out errors' sizes (Taylor, 1986). Its memory
is the one that would have foretold them best, and may be the whole history.
"""

from dataclasses import replace

import numpy as np
from scipy import signal

from .._typing import Array
from ..data.rows import Block, Rows
from ..fitting.leave_one_out import left_out_rows
from ..posterior.coefficients import Posterior

#: The half-lives that are tried, in distinct times.
_HALF_LIVES = (np.inf, 216, 72, 24)
#: Each is judged this many times ahead, where left-out errors no longer share their neighbours.
_LEAD = 12


def latest_size(sizes: Array) -> float:
    """Return the coming size of some errors that are in order of time, over their mean size."""

    def smoothed(half_life: float) -> Array:
        kept = 0.5 ** (1 / half_life)
        return 1 + signal.lfilter([1 - kept], [1, -kept], relative - 1)

    def loss(path: Array) -> float:  # Laplace's, on which one wild error has little effect
        return float(np.sum(np.log(path[:-_LEAD]) + relative[_LEAD:] / path[:-_LEAD]))

    relative = sizes / sizes.mean()
    return float(min(map(smoothed, _HALF_LIVES), key=loss)[-1])


def with_volatility(model: Posterior, rows: Rows, column: int) -> Posterior:
    """Return a model of normal errors whose `Wander` has its volatility, given the coded rows."""

    def errors(block: Block) -> list[Array]:
        (centre, log_scale, variance, _), possible, *_ = left_out_rows(model, block)
        y = np.log(block.y) if model.response.family.log_scale else block.y
        sizes = np.abs(y - centre) / np.sqrt(np.exp(2 * log_scale) + variance)
        return [np.array([block.X[:, column], sizes])[:, possible]]

    times, sizes = np.hstack(rows.sum(errors))
    index = np.unique(times[known := ~np.isnan(times)], return_inverse=True)[1]
    if len(counts := np.bincount(index)) <= _LEAD:
        return model
    volatility = latest_size(np.bincount(index, sizes[known]) / counts)
    processes = tuple(replace(each, volatility=volatility) for each in model.expander.processes)
    return replace(model, expander=replace(model.expander, processes=processes))
