"""The Box-Cox t distribution of growth charts (Rigby and Stasinopoulos, 2006)."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from . import differences
from .base import Family
from .special import HALF_LOG_2PI, expm1_ratio
from .student_t import StudentT
from .tails import log1mexp

_T = StudentT()
#: The moments and the CRPS leave out this share of each tail, without which most would be infinite.
_TRIMMED = 1e-4
_NODES, _WEIGHTS = special.roots_legendre(40)
#: A skew is taken to be at least this far from 0, where the transform is a log.
_LEAST_SKEW = 1e-12
#: Nearer to its end than this share of the reach, the t's mass is its density times the gap.
_NEAR_END = 1e-6
#: Past this log of df, differences in the t's tail are rounding.
_NORMAL_LOG_DF = 18.0


def _skew(eta: Eta) -> Values:
    return np.where(np.abs(eta[2]) < _LEAST_SKEW, _LEAST_SKEW, eta[2])


def _t_tail(z: Values, log_df: Values, upper: bool = False, log: bool = False) -> Values:
    return _T.tail(np.atleast_1d(z), [np.zeros(1), np.zeros(1), log_df], upper, log)


def _reach(eta: Eta) -> Values:
    """Return how far from 0 the transform ends: below it for a positive skew, and else above."""
    return np.exp(-eta[1]) / np.abs(_skew(eta))


def _log_kept(eta: Eta) -> Iterator[Any]:
    """Yield the log of the share of the t within reach, with its gradient and Hessian.

    Those are in the log of the reach and the log of df.
    """
    reach = _reach(eta)
    along_df = differences.expand(
        lambda at: np.log1p(-_t_tail(-reach, np.minimum(at[0], _NORMAL_LOG_DF))),
        [eta[3]],
        lambda: [differences.STEP],
    )
    yield (value := next(along_df))
    standard = _T._standard(reach, eta[3])
    by_reach = reach * np.exp(next(standard) - HALF_LOG_2PI - value)
    (by_df,) = next(along_df)
    yield [by_reach, by_df]
    slope, df_score = next(standard)
    yield {
        (0, 0): by_reach * (1 + reach * slope - by_reach),
        (0, 1): by_reach * (df_score - by_df),
        (1, 1): -next(along_df)[0, 0],
    }


class BoxCoxT(Family):
    """Positive values for which ``((y / median)**skew - 1) / (skew * scale)`` is Student's t.

    This is BCT in R's gamlss, with ``skew`` for its nu: 1 is symmetric, and less leans right. The
    t is truncated where y would not be positive. Its far tails can leave y with no moments, so the
    mean, variance and CRPS are taken between the quantiles 0.0001 and 0.9999.

    Examples
    --------
    >>> round(float(BoxCoxT().quantile(0.5, [0.0, -3.0, 0.5, 3.0])[0]), 6)
    1.0
    """

    name = "box_cox_t"
    parameters = ("median", "scale", "skew", "df")
    links = ("log", "log", "identity", "log")
    support = (0.0, np.inf)
    log_scale = stabilised = unconstrained = True
    spread, sensitivity = 1, -2.0
    shape_priors = {"skew": 2.0}
    trimmed = _TRIMMED
    boundaries = {"df": (1, "Box-Cox normal")}

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        log_ratio = np.log(y) - eta[0]
        precision, skew = np.exp(-eta[1]), _skew(eta)
        power, linear = skew * log_ratio, log_ratio * precision
        ratios = expm1_ratio(power)
        z = linear * next(ratios)
        standard, kept = _T._standard(z, eta[3]), _log_kept(eta)
        yield next(standard) + power - eta[1] - next(kept)

        # The chain rule, through z and the log of the reach, to the first three parameters.
        z_by = [-np.exp(power) * precision, -z, linear * log_ratio * next(ratios)]
        reach_by = [0.0, -1.0, -1 / skew]
        (slope, df_score), (kept_slope, kept_df) = next(standard), next(kept)
        yield [
            slope * z_by[0] - skew,
            slope * z_by[1] - 1 + kept_slope,
            slope * z_by[2] + log_ratio + kept_slope / skew,
            df_score - kept_df,
        ]

        hessian, kept_hessian = next(standard), next(kept)
        z_twice = {
            (0, 0): -skew * z_by[0],
            (0, 1): -z_by[0],
            (0, 2): log_ratio * z_by[0],
            (1, 1): -z_by[1],
            (1, 2): -z_by[2],
            (2, 2): linear * log_ratio**2 * next(ratios),
        }
        curvature = {(3, 3): kept_hessian[1, 1] - hessian[1, 1] + 0 * z}
        for i, j in combinations_with_replacement(range(3), 2):
            through_z = hessian[0, 0] * z_by[i] * z_by[j] + slope * z_twice[i, j]
            curvature[i, j] = kept_hessian[0, 0] * reach_by[i] * reach_by[j] - through_z
        for i in range(3):
            curvature[i, 3] = kept_hessian[0, 1] * reach_by[i] - hessian[0, 1] * z_by[i]
        curvature[0, 2] += 1
        curvature[2, 2] += kept_slope / skew**2
        yield curvature

    def constant(self, y: Array) -> Values:
        return -np.log(y) - HALF_LOG_2PI

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # These are the limits for a small scale, and the third is that of a large df too.
        on_median, on_scale, on_df = _T.information(y, [eta[0], eta[1], eta[3]])
        return [on_median, on_scale, 1.75 * np.exp(2 * eta[1]), on_df]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log(0.9 * noise), 0.0, np.log(10.0)]]

    def _standard_quantile(self, q: Values, eta: Eta) -> Values:
        lost, side = _t_tail(-_reach(eta), eta[3]), np.where(q < 0.5, 1, -1)
        level = np.minimum(q, 1 - q) * (1 - lost) + lost * (side * _skew(eta) > 0)
        return side * _T._standard_quantile(level, eta[3])

    def _from_standard(self, z: Values, eta: Eta) -> Values:
        skew = _skew(eta)
        return np.exp(eta[0] + np.log1p(np.maximum(skew * np.exp(eta[1]) * z, -1)) / skew)

    def quantile(self, q: Values, eta: Eta) -> Values:
        values = self._from_standard(self._standard_quantile(q, eta), eta)
        return np.where(q <= 0, 0.0, np.where(q >= 1, np.inf, values))

    def _moments(self, eta: Eta) -> tuple[Values, Values]:
        """Integrate over the arcsinh of the t, on which scale its tails are short."""
        unit = [0.0, *eta[1:]]
        low, high = (np.arcsinh(self._standard_quantile(q, unit)) for q in (_TRIMMED, 1 - _TRIMMED))
        df = np.exp(eta[3])
        total = first = second = 0.0
        for node, weight in zip(_NODES, _WEIGHTS):
            z = np.sinh((high + low + node * (high - low)) / 2)
            mass = weight * np.exp((np.log1p(z * z) - (df + 1) * np.log1p(z * z / df)) / 2)
            gap = self._from_standard(z, unit) - 1
            total, first, second = total + mass, first + mass * gap, second + mass * gap**2
        median = np.exp(eta[0])
        return median * (1 + first / total), median**2 * (second / total - (first / total) ** 2)

    def mean(self, eta: Eta) -> Values:
        return self._moments(eta)[0]

    def variance(self, eta: Eta) -> Values:
        return self._moments(eta)[1]

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        # The upper tail is mirrored. One of the two stops where the transform ends.
        skew, side, reach = _skew(eta), -1 if upper else 1, _reach(eta)
        power, ends = skew * (np.log(y) - eta[0]), side * skew > 0
        z = side * np.expm1(power) / skew * np.exp(-eta[1])
        log_lost = _t_tail(-reach, eta[3], log=True)
        share = _t_tail(z, eta[3], log=True)
        share = np.where(ends, share + log1mexp(np.minimum(log_lost - share, 0)), share)
        if (near := ends & (power < np.log(_NEAR_END))).any():
            density = _T.log_density(np.atleast_1d(reach), [0.0, 0.0, eta[3]])
            share = np.where(near, density + np.log(reach) + power, share)
        return np.minimum(np.where(np.isnan(share), -np.inf, share) - log1mexp(log_lost), 0)
