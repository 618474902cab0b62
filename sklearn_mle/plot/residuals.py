"""Quantile residuals, which are standard normal under a right model of any family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn.utils import check_random_state

from .._typing import Array
from ..compose import unwrap
from ..features import read_feature, read_rows
from ..inference.ranks import quantile_residuals
from .axes import MOST_NAMES, jittered, name_levels, room_for
from .base import REFERENCE, SHADE, Display, choose_panels, label
from .data import centre, some_rows

POINT_STYLE = {"s": 9, "color": "C0", "alpha": 0.7, "linewidth": 0}


def read_residuals(
    estimator: Any, X: Any, y: Any, weight: Any, subsample: int | None, random_state: Any
) -> tuple[Any, Array]:
    """Return some of the rows that have weight, and their quantile residuals."""
    sample = read_rows(X, unwrap(estimator).numbers(y), weight)
    random = check_random_state(random_state)
    kept = np.flatnonzero(sample.weights)
    sample = sample.take(kept[some_rows(len(kept), subsample, random)])
    return sample.X, quantile_residuals(estimator, sample, random)


def normal_order(count: int) -> tuple[Array, Array]:
    """Return the median of each of so many sorted normal values, and its 95% range."""
    order = np.arange(1, count + 1)
    law = stats.beta(order, order[::-1])  # of each sorted uniform value
    return special.ndtri(law.median()), special.ndtri(law.interval(0.95))


@dataclass(eq=False, repr=False, kw_only=True)
class ResidualDisplay(Display):
    """Quantile residuals in a normal Q-Q plot and a scatter plot. Make one with `from_estimator`.

    A residual is the normal quantile of P(Y <= y). That of a discrete or censored row is drawn at
    random from the levels that the row covers.

    Attributes
    ----------
    residuals, x : ndarray of shape (n_samples,)
        The residuals, and the values that they are plotted against.
    x_label : str
    levels : tuple of str
        If the feature is a category, the name of each value of x.
    kinds : list of str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> display = ResidualDisplay.from_estimator(HeteroscedasticMLERegressor().fit(X, y), X, y)
    >>> float(display.residuals.std().round(1))
    1.0
    """

    residuals: Array
    x: Array
    x_label: str
    kinds: list[str]
    levels: tuple[str, ...] = ()

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        kind: str | Sequence[str] = "all",
        feature: str | int | None = None,
        subsample: int | None = 10_000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted model's residuals.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.predict_dist` takes.
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, 2) for intervals
        sample_weight : array-like of shape (n_samples,), optional
            Trials or exposures, for the binomial and Poisson families. Otherwise it only leaves
            out the rows of zero weight.
        kind : {"all", "qq", "scatter"} or a list of them, default="all"
            The panels.
        feature : str or int, optional
            The column of X to plot against: numbers, dates or levels. By default, the prediction.
        subsample : int or None, default=10_000
            The most rows to draw.
        random_state : int, RandomState or None, default=0
            Chooses those rows, and the residuals of discrete and censored ones.
        ax : matplotlib Axes, or one for each panel, optional

        Returns
        -------
        ResidualDisplay
        """
        kinds = choose_panels(kind, ("qq", "scatter"))
        X, residuals = read_residuals(estimator, X, y, sample_weight, subsample, random_state)
        if feature is None:
            x, name = centre(estimator, X)
            return cls(residuals=residuals, x=x, x_label=f"Predicted {name}", kinds=kinds).plot(ax)
        column = read_feature(X, feature)
        x, levels = column.shown(column.values), column.levels
        display = cls(residuals=residuals, x=x, x_label=column.name, kinds=kinds, levels=levels)
        return display.plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        width = 4.4 + 0.05 * min(len(self.levels), MOST_NAMES)
        return 1, len(self.kinds), width, 3.8 + room_for(self.levels)

    def _draw(self, axes: list[Any]) -> None:
        for kind, ax in zip(self.kinds, axes):
            (self._draw_quantiles if kind == "qq" else self._draw_scatter)(ax)

    def _draw_quantiles(self, ax: Any) -> None:
        expected, chance = normal_order(len(self.residuals))
        ax.fill_between(expected, *chance, label="95% range of each point", **SHADE)
        ax.plot(expected[[0, -1]], expected[[0, -1]], **REFERENCE)
        ax.scatter(expected, np.sort(self.residuals), **POINT_STYLE)
        ax.legend(loc="upper left", frameon=False, fontsize="small")
        label(ax, "Normal quantile", "Quantile residual")

    def _draw_scatter(self, ax: Any) -> None:
        ax.axhspan(*stats.norm.interval(0.95), label="95% of rows", **SHADE)
        ax.axhline(0, **REFERENCE)
        ax.scatter(jittered(self.x) if self.levels else self.x, self.residuals, **POINT_STYLE)
        if self.levels:
            name_levels(ax, self.levels)
        ax.legend(loc="upper right", edgecolor="white", fontsize="small")
        label(ax, self.x_label, "Quantile residual")
