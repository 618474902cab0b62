"""Survival and hazard curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..data.frames import as_frame
from ..distributions import Distribution
from ..features import read_feature
from ..inference import estimate
from ..inference.grouping import user_names
from .axes import legend, limit_height
from .base import Display, label, percent
from .data import value_names

_KINDS = {
    "survival": ("sf", "Share that lasts longer"),
    "hazard": ("hazard", "Hazard"),
    "cumulative_hazard": ("cumulative_hazard", "Cumulative hazard"),
}
#: The most curves, the default times along each, and the most columns in a curve's name.
_MOST_CURVES, _POINTS, _NAMING_COLUMNS = 10, 60, 3
#: The default times run between these quantiles.
_FIRST_LEVEL, _LAST_LEVEL = 1e-3, 0.9


def _default_times(distribution: Distribution, kind: str) -> Array:
    first, last = distribution.ppf(_FIRST_LEVEL).min(), distribution.ppf(_LAST_LEVEL).max()
    times = np.linspace(first, last, _POINTS)
    if kind == "hazard":  # which may start at infinity
        times = times[1:]
    return np.unique(times.round()) if distribution.kind == "discrete" else times


def _row_names(X: Any) -> list[str]:
    """Name each row by the first few columns that tell the rows apart."""
    columns = (read_feature(X, position) for position in range(np.shape(X)[1]))
    differing = [column for column in columns if len(np.unique(column.values)) > 1][
        :_NAMING_COLUMNS
    ]
    values = [[f"{c.name}={name}" for name in value_names(c, c.values)] for c in differing]
    return list(map(", ".join, zip(*values))) or [f"row {row}" for row in range(np.shape(X)[0])]


@dataclass(eq=False, repr=False, kw_only=True)
class SurvivalDisplay(Display):
    """P(Y > t), or a hazard, for each of a few rows. Make one with `from_estimator`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
    curves : ndarray of shape (n_rows, n_times)
    bands : ndarray of shape (2, n_rows, n_times), or None
        The lower and upper limits at each time.
    names : list of str
    y_label : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import DistributionalMLERegressor
    >>> X, months = [[0], [0], [0], [1], [1], [1]], [2, 3, 7, 6, 9, 12]
    >>> model = DistributionalMLERegressor("weibull").fit(X, months)
    >>> SurvivalDisplay.from_estimator(model, [[0], [1]]).names
    ['x0=0', 'x0=1']
    """

    times: Array
    curves: Array
    bands: Array | None
    names: list[str]
    y_label: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        times: ArrayLike | None = None,
        kind: str = "survival",
        confidence: float | None = 0.95,
        names: Sequence[str] | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a curve for each row of X.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.predict_dist` takes.
        X : array, data frame or list of dicts, of at most 10 rows
        times : array-like of shape (n_times,), optional
            By default, until 90% of the longest-lived row have failed.
        kind : {"survival", "hazard", "cumulative_hazard"}, default="survival"
        confidence : float or None, default=0.95
            Of the bands, which come from `sklearn_mle.inference.estimate`. None draws the
            predictive distribution alone, which a network also has.
        names : sequence of str, optional
            By default, the values in which the rows differ.
        ax : matplotlib Axes, optional

        Returns
        -------
        SurvivalDisplay
        """
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {list(_KINDS)}, got {kind!r}.")
        X = as_frame(X, user_names(unwrap(estimator)))
        if (count := np.shape(X)[0]) > _MOST_CURVES:
            raise ValueError(
                f"Each row of X is a curve, so pass at most {_MOST_CURVES} rows; got {count}."
            )
        if names is not None and len(names) != count:
            raise ValueError(f"names must have one entry for each of the {count} rows.")
        distribution, (method, y_label) = predict_dist(estimator, X), _KINDS[kind]
        if times is None:
            times = _default_times(distribution, kind)
        times = np.sort(np.ravel(times).astype(float))

        def of_rows(rows: Any) -> Array:
            return getattr(rows, method)([times]).reshape(count, -1)

        if confidence is None:
            curves, bands = of_rows(distribution), None
        else:
            columns = estimate(estimator, X, of_rows, confidence).columns
            curves = columns["estimate"].reshape(count, -1)
            bands = np.reshape([columns["lower"], columns["upper"]], (2, count, -1))
            y_label = f"{y_label}, with {percent(confidence)} band"
        names = _row_names(X) if names is None else list(names)
        return cls(times=times, curves=curves, bands=bands, names=names, y_label=y_label).plot(ax)

    def _draw(self, axes: list[Any]) -> None:
        (ax,) = axes
        lines = ax.plot(self.times, self.curves.T, linewidth=2)
        if self.bands is not None:
            for line, lower, upper in zip(lines, *self.bands):
                ax.fill_between(self.times, lower, upper, color=line.get_color(), alpha=0.2, lw=0)
            limit_height(ax, self.curves, self.bands)
        ax.set_ylim(bottom=0)
        legend(ax, lines, self.names)
        label(ax, "Time", self.y_label)
