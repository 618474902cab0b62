"""Whether predicted probabilities come true."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._typing import Array, Values
from ..compose import predict_dist, unwrap
from ..data.sample import effective_size
from ..distributions import Transformed
from ..distributions.base import check_level
from ..features import read_feature, read_rows
from ..inference.ranks import rank, weights_are_trials
from .axes import name_levels, room_for
from .base import REFERENCE, SHADE, Display, choose_panels, label, percent
from .data import centre, check_count, groups_of, short, split

_PANELS = ("pit", "level", "spread", "prediction")
#: The most levels of a column in which the coverage is checked.
_MOST_LEVELS = 20
_CHANCE = SHADE | {"zorder": 0, "label": "95% range of chance"}


class Groups(NamedTuple):
    """Coverage in groups of rows that are sorted by some value."""

    value: Array
    coverage: Array
    #: The effective number of rows.
    size: Array


def _coverages(names: Any, groups: Any, covered: Array, weight: Array) -> Groups:
    coverage = [np.average(covered[rows], weights=weight[rows]) for rows in groups]
    sizes = [effective_size(weight[rows]) for rows in groups]
    return Groups(np.array(names), np.array(coverage), np.array(sizes))


def _group(value: Array, covered: Array, weight: Array, count: int) -> Groups:
    groups = split(value, count)
    return _coverages([np.median(value[rows]) for rows in groups], groups, covered, weight)


def _chance(share: Values, size: Values) -> Array:
    """Return the range in which a true share is observed 95% of the time."""
    size = np.round(size)
    return np.array(stats.binom.interval(0.95, size, share)) / size


@dataclass(eq=False, repr=False, kw_only=True)
class CalibrationDisplay(Display):
    """The PIT histogram, and interval coverage. Make one with `from_estimator`.

    Overall coverage hides a wrong sigma, so it is also shown by predicted spread and by prediction.
    A discrete or censored row is spread evenly over the levels that it covers, so a right model is
    on the dashed lines in every family.

    Attributes
    ----------
    density : ndarray of shape (n_bins,)
        The histogram of the probability integral transform; 1 is right.
    levels, observed : ndarray
        The stated and observed coverage of central intervals.
    by_spread, by_prediction : named tuple of ``value``, ``coverage`` and ``size`` arrays
        The coverage of the ``coverage`` interval in groups of rows.
    by_feature : the same, or None
        In the levels or ranges of the column ``feature``, whose names are its ``value``.
    feature : str
    coverage : float
    size : float
        The effective number of rows.
    kinds : list of str
    ax_, figure_

    Examples
    --------
    One sigma for all is too wide for the poor, and too narrow for the rich:

    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> display = CalibrationDisplay.from_estimator(GaussianMLERegressor().fit(X, y), X, y)
    >>> display.by_prediction.coverage.round(2)
    array([1.  , 1.  , 0.98, 0.98, 0.72])
    """

    density: Array
    levels: Array
    observed: Array
    by_spread: Groups
    by_prediction: Groups
    coverage: float
    size: float
    kinds: list[str]
    by_feature: Groups | None = None
    feature: str = ""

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
        coverage: float = 0.9,
        n_bins: int = 10,
        n_groups: int = 5,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted model's calibration, preferably on rows that it has not seen.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.predict_dist` takes.
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, 2) for intervals
        sample_weight : array-like of shape (n_samples,), optional
            Read as in ``fit``: for the binomial and Poisson families, trials and exposures.
        kind : {"all", "pit", "level", "spread", "prediction"} or a list of them, default="all"
            The panels. With a ``feature``, "feature" takes the place of "prediction".
        feature : str or int, optional
            A column of X, in whose ranges or 20 commonest levels the coverage is checked.
        coverage : float, default=0.9
            The interval that is checked by spread and by prediction.
        n_bins : int, default=10
            The bins of the histogram.
        n_groups : int, default=5
            The groups of rows, by spread and by prediction.
        ax : matplotlib Axes, or one for each panel, optional

        Returns
        -------
        CalibrationDisplay
        """
        kinds = choose_panels(kind, _PANELS if feature is None else (*_PANELS[:-1], "feature"))
        check_level(coverage)
        check_count(n_bins, "n_bins")
        check_count(n_groups, "n_groups")
        sample = read_rows(X, unwrap(estimator).numbers(y), sample_weight)
        sample = sample.take(np.flatnonzero(sample.weights))
        ranks, distribution = rank(estimator, sample), predict_dist(estimator, sample.X)
        weight = np.ones(len(sample.y)) if weights_are_trials(estimator, sample) else sample.weights

        edges, levels = np.linspace(0, 1, n_bins + 1), np.linspace(0.01, 0.99, 50)
        below = [np.average(ranks.share_below(edge), weights=weight) for edge in edges[1:-1]]
        # An interval always exists, but that of small counts takes too few widths to sort by.
        if distribution.kind == "discrete" and not isinstance(distribution, Transformed):
            spread = distribution.std()
        else:
            spread = np.ptp(distribution.ppf(stats.norm.cdf([-1, 1])), axis=1) / 2
        covered, middle = ranks.covered(coverage), centre(estimator, sample.X, distribution)[0]
        by_column: dict[str, Any] = {}
        if feature is not None:
            column = read_feature(sample.X, feature)
            groups = groups_of(column, n_groups, _MOST_LEVELS)
            found = _coverages(list(groups), groups.values(), covered, weight)
            by_column = {"by_feature": found, "feature": column.name}
        return cls(
            density=np.diff([0, *below, 1]) * n_bins,
            levels=levels,
            observed=np.array([np.average(ranks.covered(each), weights=weight) for each in levels]),
            by_spread=_group(spread, covered, weight, n_groups),
            by_prediction=_group(middle, covered, weight, n_groups),
            coverage=coverage,
            size=effective_size(weight),
            kinds=kinds,
            **by_column,
        ).plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        room = 0 if self.by_feature is None else room_for(self.by_feature.value.tolist())
        if len(self.kinds) == 4:
            return 2, 2, 4.0, 3.1 + room / 2
        return 1, len(self.kinds), 4.2, 3.6 + room

    def _draw(self, axes: list[Any]) -> None:
        for kind, ax in zip(self.kinds, axes):
            if kind == "pit":
                self._draw_histogram(ax)
            elif kind == "level":
                self._draw_levels(ax)
            elif kind == "spread":
                self._draw_groups(ax, self.by_spread, "Predicted spread (median of group)")
            elif kind == "feature" and self.by_feature is not None:
                self._draw_groups(ax, self.by_feature, self.feature)
            else:
                self._draw_groups(ax, self.by_prediction, "Prediction (median of group)")
        axes[0].legend(frameon=False, fontsize="small")

    def _draw_histogram(self, ax: Any) -> None:
        count = len(self.density)
        ax.axhspan(*_chance(1 / count, self.size) * count, **_CHANCE)
        ax.stairs(self.density, np.linspace(0, 1, count + 1), color="C0", linewidth=2)
        ax.axhline(1, **REFERENCE)
        ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
        label(ax, "Predicted P(Y ≤ y)", "Density")

    def _draw_levels(self, ax: Any) -> None:
        ax.fill_between(self.levels, *_chance(self.levels, self.size), **_CHANCE)
        ax.plot(self.levels, self.observed, color="C0", linewidth=2)
        ax.plot([0, 1], [0, 1], **REFERENCE)
        label(ax, "Stated coverage", "Observed coverage")

    def _draw_groups(self, ax: Any, groups: Groups, name: str) -> None:
        positions, (low, high) = np.arange(len(groups.value)), _chance(self.coverage, groups.size)
        ax.bar(positions, high - low, 1, low, **_CHANCE)
        is_named = groups.value.dtype.kind == "U"
        ax.plot(positions, groups.coverage, "o" if is_named else "o-", color="C0")
        ax.axhline(self.coverage, **REFERENCE)
        least = min(low.min(), groups.coverage.min())
        ax.set_ylim(least - 0.1, 1.02)
        names = groups.value.tolist() if is_named else [short(value, 4) for value in groups.value]
        name_levels(ax, names)
        label(ax, name, f"Share in {percent(self.coverage)} interval")
