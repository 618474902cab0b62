"""Coefficients with their intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..inference import summary
from .base import Display, draw_intervals, label, percent


@dataclass(eq=False, repr=False, kw_only=True)
class CoefficientDisplay(Display):
    """The table of `sklearn_mle.summary`, a panel per parameter. Make one with `from_estimator`.

    A hollow point has no interval, and the summary's notes say why.

    Attributes
    ----------
    columns : dict of name to ndarray
        The rows of the summary that are drawn.
    confidence : float
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> display = CoefficientDisplay.from_estimator(HeteroscedasticMLERegressor().fit(X, y))
    >>> [ax.get_title() for ax in display.ax_]
    ['loc', 'scale']
    """

    columns: dict[str, Array]
    confidence: float

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        parameter: str | None = None,
        intercept: bool = False,
        confidence: float = 0.95,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot a fitted model's coefficients, on the link scale.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.summary` takes, other than a network.
        X, y : optional
            The training data, which robust covariances need.
        parameter : str, optional
            The one parameter of the family to draw. By default, all.
        intercept : bool, default=False
            Draw the intercepts even if there are slopes, which they tend to dwarf.
        confidence : float, default=0.95
        ax : matplotlib Axes, or one for each panel, optional
        **options
            ``covariance``, ``groups`` and ``sample_weight``, for `sklearn_mle.summary`.

        Returns
        -------
        CoefficientDisplay
        """
        columns = summary(estimator, X, y, confidence=confidence, **options).columns
        known = list(dict.fromkeys(columns["parameter"]))
        if not known:
            raise ValueError("This model has no coefficients. For a network, plot its predictions.")
        if parameter not in (None, *known):
            raise ValueError(f"parameter must be one of {known}, got {parameter!r}.")
        rows = np.isin(columns["parameter"], known if parameter is None else [parameter])
        slopes = rows & (columns["term"] != "intercept")
        rows = slopes if slopes.any() and not intercept else rows
        chosen = {name: values[rows] for name, values in columns.items()}
        return cls(columns=chosen, confidence=confidence).plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        counts = np.unique(self.columns["parameter"], return_counts=True)[1]
        width = 3.4 + 0.08 * max(len(str(term)) for term in self.columns["term"])
        return 1, len(counts), width, min(1.4 + 0.25 * counts.max(), 40)

    def _draw(self, axes: list[Any]) -> None:
        for parameter, ax in zip(dict.fromkeys(self.columns["parameter"]), axes):
            rows = self.columns["parameter"] == parameter
            names = ("term", "estimate", "lower", "upper")
            draw_intervals(ax, *(self.columns[name][rows] for name in names))
            label(ax, f"Estimate and {percent(self.confidence)} interval", title=parameter)
