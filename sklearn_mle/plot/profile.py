"""The profile likelihood of one coefficient."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._typing import Array
from ..distributions.base import check_level
from ..inference.profile import Profile
from .base import REFERENCE, SHADE, Display, label, percent


@dataclass(eq=False, repr=False, kw_only=True)
class ProfileDisplay(Display):
    """A profile likelihood and its interval. Make one with `from_estimator`.

    Where the curve is not a parabola, trust this interval over a standard error.

    Attributes
    ----------
    values, deviance : ndarray of shape (n_values,)
        Twice the log-likelihood that is lost by holding the coefficient at each value.
    interval : (lower, upper)
    confidence : float
    cutoff : float, optional
        The deviance at the ends of the interval. If it is None, the chi-squared one is drawn.
    name : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> display = ProfileDisplay.from_estimator(GaussianMLERegressor().fit(X, y), X, y, "income")
    >>> np.round(display.interval, 3)
    array([0.457, 0.513])
    """

    values: Array
    deviance: Array
    interval: tuple[float, float]
    confidence: float
    cutoff: float | None = None
    name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        term: str,
        *,
        parameter: str | None = None,
        values: ArrayLike | None = None,
        confidence: float = 0.95,
        sample_weight: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the profile of one of a fitted model's coefficients.

        Parameters
        ----------
        estimator, X, y, term, parameter, values, sample_weight
            As for `sklearn_mle.inference.profile_likelihood`. The data is the training data.
        confidence : float, default=0.95
        ax : matplotlib Axes, optional

        Returns
        -------
        ProfileDisplay
        """
        check_level(confidence, "confidence")
        profile = Profile(estimator, X, y, term, parameter, sample_weight)
        held, deviance = profile.deviances(values)
        order = np.argsort(held)
        return cls(
            values=held[order],
            deviance=deviance[order],
            interval=profile.interval(confidence),
            confidence=confidence,
            cutoff=profile.cutoff(confidence),
            name=term if parameter is None else f"{parameter}: {term}",
        ).plot(ax)

    def _draw(self, axes: list[Any]) -> None:
        (ax,) = axes
        name = "{} interval: {:.4g} to {:.4g}".format(percent(self.confidence), *self.interval)
        ax.axvspan(*np.clip(self.interval, *self.values[[0, -1]]), label=name, **SHADE)
        ax.axhline(self.cutoff or special.chdtri(1, 1 - self.confidence), **REFERENCE)
        ax.plot(self.values, self.deviance, color="C0", linewidth=2)
        ax.legend(loc="upper center", framealpha=1)
        label(ax, self.name, "Twice the log-likelihood lost")
