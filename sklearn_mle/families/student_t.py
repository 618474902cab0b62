"""Student's t, which is also the predictive distribution of a normal fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .location_scale import LocationScale, standardise
from .special import HALF_LOG_2PI, stirling

#: Near the normal, the information on log df falls as 1 / df², but a sample's curvature only as
#: 1 / df. Damping needs the two to be alike, so the first is at least this much over df.
_LEAST_ON_DF = 0.01
#: Hill's map keeps 13 digits above these degrees of freedom, where z² / df is below this.
_HILL_DF, _HILL_RATIO = 200, 0.1
#: Fisher's expansion keeps 10 digits above this many degrees of freedom times z² + 2, and is
#: quicker than inversion from so many values on.
_FISHER_DF, _FISHER_VALUES = 16, 10
#: Two poles of the CRPS cancel at df = 1, so df is kept this far from it.
_POLE_MARGIN = 1e-8


def _normaliser(df: Values, order: int = 0) -> Values:
    """Return the log normalising constant less the normal's, or its derivative in df."""
    remainder = (stirling((df + 1) / 2, order) - stirling(df / 2, order)) / 2**order
    if order == 0:
        return remainder + 0.5 * (df * np.log1p(1 / df) - 1)
    if order == 1:
        return remainder + 0.5 * (np.log1p(1 / df) - 1 / (df + 1))
    return remainder - 0.5 / (df * (df + 1) ** 2)


def _cdf(z: Array, df: Array) -> Array:
    """Return the distribution function: for large df, by Hill's (1970) map to a normal deviate."""
    ratio = z * z / df
    exact = ~((df > _HILL_DF) & (ratio < _HILL_RATIO))
    if exact.all():
        return special.stdtr(df, z)
    s, b = (df - 0.5) * np.log1p(ratio), 48 * (df - 0.5) ** 2
    series = s + 3 - (((0.4 * s + 3.3) * s + 24) * s + 85.5) / (0.8 * s * s + 100 + b)
    result = special.ndtr(np.copysign(np.sqrt(s), z) * (1 + series / b))
    if exact.any():
        result[exact] = special.stdtr(*(v[exact] for v in np.broadcast_arrays(df, z)))
    return result


class StudentT(LocationScale):
    """Student's t with ``df`` degrees of freedom: a fit that outliers do not move.

    Examples
    --------
    >>> round(float(StudentT().quantile(0.975, [0.0, 0.0, np.log(10)])), 3)
    2.228
    """

    name = "student_t"
    parameters = ("loc", "scale", "df")
    links = ("identity", "log", "log")
    boundaries = {"df": (1, "normal")}

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        df, square = np.exp(shape[0]), z * z
        log_kernel = np.log1p(square / df)
        yield _normaliser(df) - 0.5 * (df + 1) * log_kernel
        inverse = 1 / (df + square)
        weight = (df + 1) * inverse
        df_score = df * (_normaliser(df, 1) - 0.5 * log_kernel) + 0.5 * weight * square
        yield [-weight * z, df_score]
        df_second = 0.5 * square * inverse**2 * ((df - 1) * square - 2 * df)
        yield {
            (0, 0): weight * (square - df) * inverse,
            (0, 1): df * z * (1 - square) * inverse**2,
            (1, 1): df_second + df**2 * _normaliser(df, 2) + df_score,
        }

    def constant(self, y: Array) -> Values:
        return -HALF_LOG_2PI

    def _standard_information(self, *shape: Values) -> tuple[Values, ...]:
        df = np.exp(shape[0])
        on_df = (3 - df) / (2 * (df + 1) * (df + 3)) - df**2 * _normaliser(df, 2)
        return (df + 1) / (df + 3), 2 * df / (df + 3), np.maximum(on_df, _LEAST_ON_DF / df)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log(0.8 * noise), np.log(6.0)]]

    def prediction(self, eta: Eta) -> Values:
        return eta[0]

    def mean(self, eta: Eta) -> Values:
        return np.where(eta[2] > 0, eta[0], np.nan)

    def variance(self, eta: Eta) -> Values:
        df = np.exp(eta[2])
        with np.errstate(divide="ignore"):
            return np.exp(2 * eta[1]) * df / np.maximum(df - 2, 0)

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        # For large df, Fisher's expansion in 1 / df (Abramowitz and Stegun, 1964, 26.7.5).
        z, df = special.ndtri(q), np.exp(shape[0])
        s, inverse = z * z, 1 / df
        few = df < _FISHER_DF * (s + 2)
        if few.size < _FISHER_VALUES or few.all():
            return special.stdtrit(df, q)
        series = (((((27 * s + 339) * s + 930) * s - 1782) * s - 765) * s + 17955) / 368640
        for term in (
            ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160,
            (((3 * s + 19) * s + 17) * s - 15) / 384,
            ((5 * s + 16) * s + 3) / 96,
            (s + 1) / 4,
        ):
            series = series * inverse + term
        result = np.asarray(z + z * inverse * series)
        if few.any():
            result[few] = special.stdtrit(*(values[few] for values in np.broadcast_arrays(df, q)))
        return result

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return _cdf(standardise(y, eta, upper), np.exp(eta[2]))

    def crps(self, y: Array, eta: Eta) -> Values:
        # Jordan, Krüger and Lerch (2019).
        z, df = standardise(y, eta), np.exp(eta[2])
        df = np.where(np.abs(df - 1) < _POLE_MARGIN, 1 + _POLE_MARGIN, df)
        normaliser = _normaliser(df)
        # Each of the last two terms is a multiple of the peak of the density.
        shortfall = np.exp(0.5 * (1 - df) * np.log1p(z * z / df))
        half_gap = np.sqrt(df / (2 * df - 1)) * np.exp(normaliser - _normaliser(2 * df - 1))
        factor = 2 * df / (df - 1) * np.exp(normaliser - HALF_LOG_2PI)
        standard = z * (2 * _cdf(z, df) - 1) + factor * (shortfall - half_gap)
        return np.where(df > 0.5, np.exp(eta[1]) * standard, np.inf)
