"""Choose many smoothing parameters at once, for a log-likelihood that is taken to be quadratic.

Each update sets a ridge's prior variance to its coefficients' sum of squares over their effective
degrees of freedom (MacKay, 1992; Wood and Fasiolo, 2017). It costs one inverse and no pass over the
rows. A variance that the data put at zero only shrinks towards it, which changes no prediction.

With many variances and few rows, that maximum passes through every row. So with k variances and r
residual degrees of freedom, each effective degree of freedom counts (r + k) / r times. k is capped
at the total effective degrees of freedom, where the factor is that of generalised cross-validation
(Craven and Wahba, 1979).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..linalg.curvature import Curvature, Inverse, plus_diagonal
from .ridges import Ridge, precision

#: Updates stop when one promises less than this in the log marginal likelihood, for each ridge.
_TOLERANCE = 0.02
_MOST_UPDATES = 30
#: The plain update falls short, so its step in the log is lengthened by this factor.
_OVER_RELAXATION = 1.4
#: The range of a smoothing parameter, times the dispersion.
_WEAKEST, _STRONGEST = 1e-7, 1e12
#: One fit takes the dispersion no lower than this, so that the noise stays clear of rounding.
_LEAST_DISPERSION = 1e-4
#: The least share of the rows' degrees of freedom that is taken to be left.
_LEAST_RESIDUAL_SHARE = 0.05


class Quadratic(NamedTuple):
    """One parameter's log-likelihood near some coefficients, as weighted least squares."""

    at: Array
    score: Array
    information: Curvature
    #: The working residuals' sum of squares, and the number of rows that have one.
    squares: float
    n_rows: float

    def dispersion(self, mode: Array, df: float) -> float:
        """Return Pearson's estimate of the residuals' variance, as a share of the model's."""
        step = mode - self.at
        squares = self.squares - step @ (2 * self.score - self.information @ step)
        return max(squares / max(self.n_rows - df - 1, 1), _LEAST_DISPERSION)


class Smoothed(NamedTuple):
    """The ridges that a `Quadratic` supports, and its posterior under them."""

    ridges: list[Ridge]
    mode: Array
    #: The inverse of the penalised information, at the noise with which that was computed.
    inverse: Inverse
    #: The residuals' variance, as a multiple of that noise's.
    dispersion: float
    effective_df: Array

    @property
    def posterior(self) -> Inverse:
        """The covariance of the coefficients."""
        return self.inverse if self.dispersion == 1 else self.inverse.scaled(self.dispersion)


def smooth(
    quadratic: Quadratic, ridges: Sequence[Ridge], fixed: Array, estimates_dispersion: bool
) -> Smoothed:
    """Choose one parameter's automatic ridges. ``fixed`` is any further prior precision."""
    ridges, dispersion = list(ridges), 1.0
    target = quadratic.information @ quadratic.at + quadratic.score
    automatic = [place for place, ridge in enumerate(ridges) if ridge.automatic]
    for update in range(_MOST_UPDATES, 0, -1):
        prior = dispersion * (_own_precision(ridges, len(fixed)) + fixed)
        inverse = Inverse.of(plus_diagonal(quadratic.information, prior))
        mode, df = inverse @ target, inverse.effective_df(prior).clip(0)
        growth = 1.0
        if estimates_dispersion:
            growth = quadratic.dispersion(mode, df.sum()) / dispersion
        dispersion *= growth
        ridges = [r._replace(smoothing=r.smoothing / growth) if r.automatic else r for r in ridges]
        counts, ratios = np.reshape([_ratio(ridges[p], mode, df) for p in automatic], (-1, 2)).T
        residual = max(quadratic.n_rows - df.sum(), _LEAST_RESIDUAL_SHARE * quadratic.n_rows)
        ratios *= residual / (residual + min(len(automatic), df.sum()))
        gain = counts @ (ratios - 1 - np.log(ratios)) / 2
        if gain <= _TOLERANCE * len(automatic) or update == 1:
            break
        for place, ratio in zip(automatic, ratios):
            smoothing = ridges[place].smoothing * ratio**-_OVER_RELAXATION
            limited = np.clip(smoothing * dispersion, _WEAKEST, _STRONGEST) / dispersion
            ridges[place] = ridges[place]._replace(smoothing=float(limited))
    return Smoothed(ridges, mode, inverse, dispersion, df)


def _own_precision(ridges: Sequence[Ridge], size: int) -> Array:
    return precision([ridge._replace(part=slice(0, size)) for ridge in ridges], size)


def _ratio(ridge: Ridge, mode: Array, df: Array) -> tuple[float, float]:
    """Return a ridge's effective df, and the ratio of its updated prior variance to its own."""
    slopes, tiny = mode[ridge.penalised] / ridge.unit, np.finfo(float).eps
    count = df[ridge.penalised].sum() + tiny
    return count, (ridge.smoothing * slopes @ slopes + tiny) / count
