"""The worm plot: a normal Q-Q plot with its line taken away (van Buuren and Fredriks, 2001)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..features import read_feature
from .base import MOST_PANELS, REFERENCE, SHADE, PanelDisplay, label
from .data import check_count, groups_of
from .residuals import POINT_STYLE, normal_order, read_residuals

#: The view holds the band up to this normal quantile, and this share of the deviations.
_REACH, _SHOWN = 2.5, 0.98


@dataclass(eq=False, repr=False, kw_only=True)
class WormDisplay(PanelDisplay):
    """Sorted quantile residuals less their expected values. Make one with `from_estimator`.

    A worm that is too high or low shows a wrong centre, a slope a wrong spread, a U a wrong skew,
    and an S wrong tails.

    Attributes
    ----------
    residuals : dict of title to ndarray
        The quantile residuals in each panel.
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = GaussianMLERegressor().fit(X, y)
    >>> list(WormDisplay.from_estimator(model, X, y, feature="income", n_groups=2).residuals)
    ['income: 377 to 884', 'income: 884 to 4958']
    """

    residuals: dict[str, Array]
    _shares_axes = True
    _panel_size = (3.8, 2.9)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        feature: str | int | None = None,
        n_groups: int = 4,
        sample_weight: ArrayLike | None = None,
        subsample: int | None = 10_000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted model's worms.

        Parameters
        ----------
        estimator, X, y, sample_weight, subsample, random_state
            As for `ResidualDisplay`.
        feature : str or int, optional
            A column with a panel for each level, up to the 12 commonest, or for each range.
        n_groups : int, default=4
            The number of those ranges.
        ax : matplotlib Axes, or one for each panel, optional

        Returns
        -------
        WormDisplay
        """
        check_count(n_groups, "n_groups")
        X, residuals = read_residuals(estimator, X, y, sample_weight, subsample, random_state)
        if feature is None:
            return cls(residuals={"": residuals}).plot(ax)
        column = read_feature(X, feature)
        groups = groups_of(column, n_groups, MOST_PANELS).items()
        panels = {f"{column.name}: {name}": residuals[rows] for name, rows in groups}
        return cls(residuals=panels).plot(ax)

    def _count(self) -> int:
        return len(self.residuals)

    def _draw(self, axes: list[Any]) -> None:
        heights = []
        for ax, (title, residuals) in zip(axes, self.residuals.items()):
            expected, chance = normal_order(len(residuals))
            deviations, band = np.sort(residuals) - expected, chance - expected
            ax.fill_between(expected, *band, label="95% range of each point", **SHADE)
            ax.axhline(0, **REFERENCE)
            ax.scatter(expected, deviations, **POINT_STYLE)
            label(ax, "Normal quantile", "Deviation", title)
            heights.append(band[1, np.abs(expected) < _REACH].max())
            heights.append(np.quantile(np.abs(deviations), _SHOWN))
        for ax in axes:
            ax.set_ylim(-1.5 * max(heights), 1.5 * max(heights))
        axes[0].legend(loc="upper center", frameon=False, fontsize="small")
