"""Student's t, which is also the predictive distribution of a normal fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .location_scale import LocationScale, standardise
from .special import HALF_LOG_2PI, stirling


def _normaliser(df: Values, order: int = 0) -> Values:
    """Return the log normalising constant less the normal's, or its derivative in df."""
    remainder = (stirling((df + 1) / 2, order) - stirling(df / 2, order)) / 2**order
    if order == 0:
        return remainder + 0.5 * (df * np.log1p(1 / df) - 1)
    if order == 1:
        return remainder + 0.5 * (np.log1p(1 / df) - 1 / (df + 1))
    return remainder - 0.5 / (df * (df + 1) ** 2)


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
        df_bend = 0.5 * square * inverse**2 * ((df - 1) * square - 2 * df)
        yield {
            (0, 0): weight * (square - df) * inverse,
            (0, 1): df * z * (1 - square) * inverse**2,
            (1, 1): df_bend + df**2 * _normaliser(df, 2) + df_score,
        }

    def constant(self, y: Array) -> Values:
        return -HALF_LOG_2PI

    def _standard_information(self, *shape: Values) -> tuple[Values, ...]:
        df = np.exp(shape[0])
        on_df = (3 - df) / (2 * (df + 1) * (df + 3)) - df**2 * _normaliser(df, 2)
        return (df + 1) / (df + 3), 2 * df / (df + 3), np.abs(on_df)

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
        # Fisher's expansion is exact to rounding for large df, and far quicker than inversion.
        z, df = special.ndtri(q), np.exp(shape[0])
        s = z * z
        terms = (
            (s + 1) / 4,
            ((5 * s + 16) * s + 3) / 96,
            (((3 * s + 19) * s + 17) * s - 15) / 384,
            ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160,
        )
        series = (terms[0] + (terms[1] + (terms[2] + terms[3] / df) / df) / df) / df
        result = np.array(z * (1 + series))
        few = (df < 100 * (s + 1)) & (s < np.inf)
        if few.any():
            df, q = np.broadcast_arrays(df, q)
            result[few] = special.stdtrit(df[few], q[few])
        return result

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return special.stdtr(np.exp(eta[2]), standardise(y, eta, upper))

    def crps(self, y: Array, eta: Eta) -> Values:
        z, df = standardise(y, eta), np.exp(eta[2])
        peak = np.exp(_normaliser(df) - HALF_LOG_2PI)
        density = peak * np.exp(-0.5 * (df + 1) * np.log1p(z * z / df))
        distance = z * (2 * special.stdtr(df, z) - 1) + 2 * density * (df + z * z) / (df - 1)
        half_gap = 2 * df**1.5 * peak**2 * special.beta(0.5, df - 0.5) / (df - 1)
        return np.where(df > 0.5, np.exp(eta[1]) * (distance - half_gap), np.inf)
