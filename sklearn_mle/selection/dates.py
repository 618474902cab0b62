"""What a fit's residuals say of a date: whether they persist in time, and which days stand out."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special, stats

from .._typing import Array
from ..data.clocks import UNITS, Reading

#: Residuals persist if neighbours agree by so many standard errors, in runs of some length.
_SIGNIFICANT = 2.5
#: Each length of run is this multiple of the last, for as long as there are so many runs.
_LONGER, _FEWEST_RUNS = 4, 12
#: A column names the series of a panel if this share of its rows are alone at their time, and if
#: its series have so many times on average.
_ALONE, _FEWEST_TIMES = 0.95, 8
#: The units in which a day may stand out, and the most such days.
_SPECIAL_UNITS = "date", "nth weekday", "last weekday", "day of month", "days to month's end"
_MOST_DAYS = 40
#: A day is compared with the median of so many days around it.
_WINDOW = 29
#: The chance that some day stands out though none is special.
_FALSE_ALARM = 0.05


def _neighbours_agreement(series: Array, residuals: Array) -> float:
    """Return the sum of neighbours' products over its standard error, whatever their variances."""
    products = (residuals[1:] * residuals[:-1])[series[1:] == series[:-1]]
    return float(products.sum() / (np.linalg.norm(products) or 1))


def persists(instants: Array, residuals: Array) -> bool:
    """Return whether residuals are like those just before them, one by one or in runs.

    That is Durbin and Watson's test. Sums over runs give it power against a slow, faint wander.
    The instants are as in `Knots`.
    """
    instants, index = np.unique(instants, return_inverse=True)
    series, sums = instants.real, np.bincount(index, residuals)
    while len(sums) >= _FEWEST_RUNS:
        if _neighbours_agreement(series, sums) > _SIGNIFICANT:
            return True
        series, sums = series[::_LONGER], np.add.reduceat(sums, range(0, len(sums), _LONGER))
    return False


def prefers_log(instants: Array, y: Array, predictions: Array, was_log: bool) -> bool:
    """Return whether the residuals' changes from row to row are more likely on the log scale.

    They are taken as Laplace's, so that a few wild rows do not decide. The scale that was chosen
    before stands, unless the other is better by a standard error.
    """
    order = np.argsort(instants, kind="stable")
    both = np.array([y, np.maximum(predictions, y.min())])[:, order]
    plain, logged = (np.abs(np.diff(np.subtract(*each))) for each in (both, np.log(both)))
    gains = plain - logged * stats.gmean(y)
    return bool(gains.mean() > (-1 if was_log else 1) * stats.sem(gains))


def names_series(labels: Array, times: Array) -> bool:
    """Return whether some labels tell apart the rows that share a time, as a panel's do."""
    least = _ALONE * len(times)
    is_long = len(times) >= _FEWEST_TIMES * len(np.unique(labels))
    return is_long and len(np.unique(times)) < least <= len(np.unique(labels + 1j * times))


def special_days(days: Array, zone: str | None, residuals: Array) -> Iterator[tuple[str, Array]]:
    """Yield the values of each unit, such as 25 December, on which residuals stand out repeatedly.

    The test is van der Waerden's, on ranks, so that one wild day is never enough. The clearest is
    taken first, and its days then leave the test.
    """
    dates, index = np.unique(Reading(days, zone).date, return_inverse=True)
    daily = np.bincount(index, residuals) / np.sqrt(np.bincount(index))
    # SciPy 1.15.0's median_filter corrupts memory in one dimension.
    daily -= np.median(sliding_window_view(np.pad(daily, _WINDOW // 2, "reflect"), _WINDOW), axis=1)
    keys = np.array([UNITS[unit](Reading(dates * 1.0, None)) for unit in _SPECIAL_UNITS])
    # One code for each unit's each value. Zero is for the days that have none.
    stride = keys.max() + 2
    codes = np.where(keys < 0, 0, keys + 1 + stride * np.arange(len(keys))[:, None])
    n_tests = int(np.count_nonzero(np.bincount(codes.ravel())[1:] > 1))
    limit, found = -special.ndtri(_FALSE_ALARM / 2 / max(n_tests, 1)), list[int]()
    while n_tests and len(daily) and len(found) < _MOST_DAYS:
        scores = special.ndtri(stats.rankdata(daily) / (len(daily) + 1))
        counts, sums = (np.bincount(codes.ravel(), w) for w in (None, np.tile(scores, len(codes))))
        sizes = np.abs(sums) / np.sqrt(np.maximum(counts, 1)) * (counts > 1)
        if sizes[best := int(sizes[1:].argmax()) + 1] < limit:
            break
        found.append(best)
        others = (codes != best).all(axis=0)
        daily, codes = daily[others], codes[:, others]
    units, values = np.divmod(np.sort(found), stride)
    for unit in np.unique(units):
        yield _SPECIAL_UNITS[unit], values[units == unit] - 1.0
