"""Coefficients with their intervals."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..families.names import own_name
from ..inference import summary
from ..inference.fitted import find_model
from .axes import clipped, log_axis
from .base import Display, draw_intervals, label, percent
from .data import check_count


def _clearest(columns: dict[str, Array], rows: Array, most: int, ratios: bool) -> Array:
    """Return some rows, or if they are many, those furthest from no effect, the highest first."""
    if len(rows) <= most:
        return rows
    estimate, upper = columns["estimate"][rows], columns["upper"][rows]
    with np.errstate(all="ignore"):
        if ratios:
            estimate, upper = np.log(estimate), np.log(upper)
        clarity = np.nan_to_num(np.abs(estimate) / (upper - estimate), posinf=0)
    kept = np.lexsort([-np.abs(estimate), -clarity])[:most]
    return rows[kept[np.argsort(-estimate[kept])]]


@dataclass(eq=False, repr=False, kw_only=True)
class CoefficientDisplay(Display):
    """The table of `sklearn_mle.summary`, a panel per parameter. Make one with `from_estimator`.

    A hollow point has no interval, and the summary's notes say why.

    Attributes
    ----------
    columns : dict of name to ndarray
        The rows of the summary that are drawn.
    counts : dict of parameter to int
        How many rows each had, before ``max_terms``.
    confidence : float
    ratios : bool
        Whether they are exponentiated.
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
    counts: dict[str, int] = field(default_factory=dict)
    ratios: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        parameter: str | None = None,
        intercept: bool = False,
        max_terms: int = 25,
        confidence: float = 0.95,
        exponentiate: bool = False,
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
        max_terms : int, default=25
            Past this many, a panel has those that are most standard errors from zero, sorted.
        confidence : float, default=0.95
        exponentiate : bool, default=False
            Draw ratios, on a log axis.
        ax : matplotlib Axes, or one for each panel, optional
        **options
            ``covariance``, ``groups``, ``lags`` and ``sample_weight``, for `sklearn_mle.summary`.

        Returns
        -------
        CoefficientDisplay
        """
        check_count(max_terms, "max_terms")
        columns = summary(
            estimator, X, y, confidence=confidence, exponentiate=exponentiate, **options
        ).columns
        known = list(dict.fromkeys(columns["parameter"]))
        if not known:
            raise ValueError("This model has no coefficients. For a network, plot its predictions.")
        parameter = own_name(find_model(estimator, dense=False)[1].response.family, parameter)
        if parameter not in (None, *known):
            raise ValueError(f"parameter must be one of {known}, got {parameter!r}.")
        rows = np.isin(columns["parameter"], known if parameter is None else [parameter])
        slopes = rows & (columns["term"] != "intercept")
        rows = slopes if slopes.any() and not intercept else rows
        panels = {owner: np.flatnonzero(rows & (columns["parameter"] == owner)) for owner in known}
        order = np.concatenate(
            [_clearest(columns, own, max_terms, exponentiate) for own in panels.values()]
        )
        chosen = {name: values[order] for name, values in columns.items()}
        counts = {owner: len(own) for owner, own in panels.items()}
        display = cls(columns=chosen, confidence=confidence, counts=counts, ratios=exponentiate)
        return display.plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        counts = np.unique(self.columns["parameter"], return_counts=True)[1]
        width = 3.4 + 0.07 * max(map(len, clipped(self.columns["term"])))
        return 1, len(counts), width, min(1.4 + 0.2 * counts.max(), 40)

    def _draw(self, axes: list[Any]) -> None:
        for parameter, ax in zip(dict.fromkeys(self.columns["parameter"]), axes):
            rows = self.columns["parameter"] == parameter
            values = (self.columns[name][rows] for name in ("term", "estimate", "lower", "upper"))
            draw_intervals(ax, *values, null=1 if self.ratios else 0)
            if self.ratios:
                log_axis(ax)
            shown, count = rows.sum(), self.counts.get(parameter, 0)
            title = f"{parameter}: the {shown} clearest of {count}" if shown < count else parameter
            name = "Ratio" if self.ratios else "Estimate"
            label(ax, f"{name} and {percent(self.confidence)} interval", title=title)
