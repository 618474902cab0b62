"""P-values and intervals that hold for all the pairs of some means together."""

from functools import cache

import numpy as np
from scipy import optimize, special
from scipy.interpolate import CubicSpline

from .._typing import Array
from .uncertainty import AS_GOOD_AS_NORMAL, p_value

ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "holm": "Holm's method, and the intervals by Bonferroni's",
    "bonferroni": "Bonferroni's method",
    "none": "",
}
#: The tail of the range of standard normals is tabulated at these ranges, by a sum over these
#: values of the largest. The integrands are smooth, so the trapezoidal rule is very accurate.
_RANGES, _LARGEST = np.linspace(0, 20, 401), np.linspace(-8, 18, 131)
#: The log of an estimated deviation is summed over so many values, between these quantiles.
_DEVIATIONS, _NEGLIGIBLE = 200, 1e-15


@cache
def _log_range_tail(count: int) -> CubicSpline:
    """Return the log of the chance that so many standard normals span more than a given range."""
    below = special.ndtr(_LARGEST)
    far_below = special.ndtr(_LARGEST - _RANGES[:, None]) / below
    largest = np.exp(-(_LARGEST**2) / 2) * below ** (count - 1)
    any_is_far = -special.expm1(special.xlog1py(count - 1, -far_below))
    return CubicSpline(_RANGES, np.log(any_is_far @ largest / largest.sum()))


class _StudentizedRange:
    """The studentized range of ``count`` means, for each df. SciPy's is 1,000 times slower."""

    def __init__(self, count: int, df: Array) -> None:
        half = df[:, None] / 2
        ends = special.gammaincinv(half, _NEGLIGIBLE), special.gammainccinv(half, _NEGLIGIBLE)
        low, high = np.log(ends / half)
        log_variance = low + (high - low) * np.linspace(0, 1, _DEVIATIONS)
        self.weights = special.softmax(half * (log_variance - np.expm1(log_variance)), axis=1)
        self.deviations, self.log_tail = np.exp(log_variance / 2), _log_range_tail(count)

    def sf(self, t: Array) -> Array:
        """Return the chance that the largest of all the pairs' t statistics is above each t."""
        ranges = np.sqrt(2) * np.abs(t)[:, None] * self.deviations
        return np.vecdot(self.weights, np.exp(self.log_tail(np.minimum(ranges, _RANGES[-1]))))


def _tukey(statistic: Array, df: Array, count: int, confidence: float) -> tuple[Array, Array]:
    alone, n_pairs = p_value(statistic, df), count * (count - 1) / 2
    # Far in the tail, the unadjusted and Bonferroni's p-values bound it better than the sum does.
    joint = _StudentizedRange(count, df).sf(statistic).clip(alone, np.minimum(n_pairs * alone, 1))
    distinct, places = np.unique(df, return_inverse=True)
    largest = _StudentizedRange(count, distinct)
    start = np.log(-special.stdtrit(distinct, (1 - confidence) / 2 / n_pairs))
    log_critical = optimize.newton(
        lambda log_t: np.log(largest.sf(np.exp(np.atleast_1d(log_t))) / (1 - confidence)), start
    )
    return joint, np.exp(np.atleast_1d(log_critical))[places]


def adjusted(
    method: str, statistic: Array, df: Array, count: int, confidence: float
) -> tuple[Array, Array]:
    """Return the p-values and the critical values of t, for some pairs among ``count`` means."""
    df = np.minimum(df, AS_GOOD_AS_NORMAL)
    if method == "tukey" and len(statistic) > 1:
        return _tukey(statistic, df, count, confidence)
    alone, n_tests = p_value(statistic, df), 1 if method == "none" else len(statistic)
    joint = n_tests * alone
    if method == "holm":
        order = np.argsort(alone)
        joint[order] = np.maximum.accumulate(alone[order] * np.arange(n_tests, 0, -1))
    return np.minimum(joint, 1), -special.stdtrit(df, (1 - confidence) / 2 / n_tests)
