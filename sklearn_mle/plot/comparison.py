"""Each model's difference from a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..comparison import Comparison, compare_models
from ..comparison.table import DIRECTIONS
from .base import Display, choose_panels, draw_intervals, label, percent

_TITLES = {"log_likelihood": "Log-likelihood per row", "crps": "CRPS", "rmse": "RMSE", "r2": "R²"}
_KINDS = ("log_likelihood", "crps", "rmse")


@dataclass(eq=False, repr=False, kw_only=True)
class ComparisonDisplay(Display):
    """Differences from the baseline with their intervals, a panel per score.

    Make one with `from_comparison` or `from_estimator`.

    Attributes
    ----------
    comparison : sklearn_mle.comparison.Comparison
    kinds : list of str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> models = {"one sigma": GaussianMLERegressor(), "varying": HeteroscedasticMLERegressor()}
    >>> ComparisonDisplay.from_estimator(models, X, y, kind="crps").ax_.get_title()
    'CRPS (lower is better)'
    """

    comparison: Comparison
    kinds: list[str]

    @classmethod
    def from_comparison(
        cls, comparison: Comparison, *, kind: str | Sequence[str] = _KINDS, ax: Any = None
    ) -> Self:
        """Plot the result of `sklearn_mle.compare_models`.

        Parameters
        ----------
        comparison : Comparison
        kind : {"all", "log_likelihood", "crps", "rmse", "r2"} or a list of them
            The panels. By default, all but "r2".
        ax : matplotlib Axes, or one for each panel, optional

        Returns
        -------
        ComparisonDisplay
        """
        return cls(comparison=comparison, kinds=choose_panels(kind, list(_TITLES))).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        models: Mapping[Any, Any],
        X: Any,
        y: ArrayLike,
        *,
        kind: str | Sequence[str] = _KINDS,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compare some models, and plot the result.

        Parameters
        ----------
        models, X, y, **options
            As for `sklearn_mle.compare_models`.
        kind, ax
            As for `from_comparison`.

        Returns
        -------
        ComparisonDisplay
        """
        kinds = choose_panels(kind, list(_TITLES))
        return cls.from_comparison(compare_models(models, X, y, **options), kind=kinds, ax=ax)

    def _size(self) -> tuple[int, int, float, float]:
        names, count = self.comparison.columns["model"], len(self.kinds)
        longest = max(len(str(name)) for name in names)
        return 1, count, 3.8 + 0.08 * longest / count, 1.3 + 0.35 * len(names)

    def _draw(self, axes: list[Any]) -> None:
        columns, confidence = self.comparison.columns, percent(self.comparison.confidence)
        for score, ax in zip(self.kinds, axes):
            values = [columns[f"{score}_{end}"] for end in ("difference", "lower", "upper")]
            draw_intervals(ax, columns["model"], *values)
            for row in np.flatnonzero(np.isnan(values[0])):
                place = {"transform": ax.get_yaxis_transform(), "ha": "center", "va": "center"}
                ax.text(0.5, row, "not comparable", color="0.35", backgroundcolor="white", **place)
            better = "higher" if DIRECTIONS[score] > 0 else "lower"
            title = f"{_TITLES[score]} ({better} is better)"
            label(ax, f"Difference from baseline, {confidence} interval", title=title)
            ax.tick_params(labelleft=ax is axes[0])
