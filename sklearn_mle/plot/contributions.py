"""What each column adds to the prediction: for one row, and for a whole model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from .._typing import Array
from ..compose import unwrap
from ..data.sample import Sample
from ..features import Feature, read_feature, read_rows
from ..inference import contributions
from ..inference.grouping import user_names
from .axes import clipped, jittered
from .base import REFERENCE, WIDTH, Display, label
from .data import check_count, short, some_rows

#: The inches of height around the rows of a plot, and of each row.
_MARGIN, _ROW = 1.3, 0.3
#: The most letters of a name that is followed by its importance.
_LONGEST_NAME = 28
_RAISES, _LOWERS, _NEITHER = "C3", "C0", "0.55"


def _read(estimator: Any, X: Any) -> tuple[Sample, list[str]]:
    names = user_names(unwrap(estimator))
    return read_rows(X, None, names=names), names


def _feature(X: Any, given: list[str], name: str) -> Feature | None:
    """Return a column of X, unless a pipeline made it or the model could not have read it."""
    try:
        return read_feature(X, given.index(name))
    except ValueError:
        return None


def _with_value(name: str, feature: Feature | None) -> str:
    """Return a column's name, with its value in the first row."""
    if feature is None:
        return name
    if feature.kind == "levels":
        return f"{name} = {feature.levels[feature.values[0]]}"
    if np.isnan(value := feature.values[0]):
        return f"{name} = missing"
    if feature.kind == "date":
        return f"{name} = {np.datetime_as_string(feature.shown(feature.values)[0], 'auto')}"
    return f"{name} = {short(value, 4)}"


def _name_rows(ax: Any, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), clipped(names), parse_math=False, fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)


@dataclass(eq=False, repr=False, kw_only=True)
class ContributionDisplay(Display):
    """The steps from the baseline to one row's prediction. Make one with `from_estimator`.

    Attributes
    ----------
    baseline : float
    names : list of str
        Each column with its value, the largest contribution first.
    values : ndarray of shape (len(names),)
    x_label : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> ContributionDisplay.from_estimator(GaussianMLERegressor().fit(X, y), X[:1]).names
    ['income = 420.2']
    """

    baseline: float
    names: list[str]
    values: Array
    x_label: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        parameter: str | None = None,
        background: Any = None,
        max_columns: int = 10,
        ax: Any = None,
    ) -> Self:
        """Plot why one row got its prediction.

        Parameters
        ----------
        estimator, parameter, background
            As for `sklearn_mle.inference.contributions`.
        X : array, data frame or sparse matrix of shape (1, n_features)
        max_columns : int, default=10
            The smaller contributions beyond so many are drawn as one.
        ax : matplotlib Axes, optional

        Returns
        -------
        ContributionDisplay
        """
        check_count(max_columns, "max_columns")
        sample, given = _read(estimator, X)
        if len(sample.y) != 1:
            raise ValueError(
                f"This plot explains one row, but X has {len(sample.y)}. Pass one, such as X[:1], "
                "or use ImportanceDisplay for them all."
            )
        found = contributions(estimator, sample.X, parameter, background=background)
        order = np.argsort(-np.abs(values := found.values[0]), kind="stable")
        shown, others = np.split(order, [max_columns])
        names = [found.names[place] for place in shown]
        names = [_with_value(name, _feature(sample.X, given, name)) for name in names]
        steps = values[shown]
        if others.size:
            names.append(f"{others.size} more")
            steps = np.append(steps, values[others].sum())
        title = found.scale[0].upper() + found.scale[1:]
        return cls(baseline=found.baseline, names=names, values=steps, x_label=title).plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        return 1, 1, WIDTH, _MARGIN + _ROW * (len(self.names) + 2)

    def _draw(self, axes: list[Any]) -> None:
        (ax,), count = axes, len(self.values)
        stops = self.baseline + np.append(0, self.values.cumsum())
        colours = np.where(self.values > 0, _RAISES, _LOWERS)
        ax.barh(np.arange(count) + 1, self.values, 0.6, stops[:-1], color=colours)
        ax.vlines(stops, np.arange(count + 1), np.arange(count + 1) + 1, _NEITHER, linewidth=0.7)
        ax.plot(stops[[0, -1]], [0, count + 1], "o", color="0.15")
        texts = [f"{'+' * bool(value >= 0)}{short(value)}" for value in self.values]
        texts = [short(stops[0], 4), *texts, short(stops[-1], 4)]
        ends = [stops[0], *np.maximum(stops[:-1], stops[1:]), stops[-1]]
        style = {"textcoords": "offset points", "va": "center", "fontsize": "small"}
        for row, (text, end) in enumerate(zip(texts, ends)):
            ax.annotate(text, (end, row), (6, 0), **style)
        span = np.ptp(stops) or 1
        ax.set_xlim(stops.min() - 0.05 * span, stops.max() + 0.2 * span)
        _name_rows(ax, ["baseline", *self.names, "this row"])
        label(ax, self.x_label)


@dataclass(eq=False, repr=False, kw_only=True)
class ImportanceDisplay(Display):
    """Many rows' contributions, the most important column first. Make one with `from_estimator`.

    Attributes
    ----------
    names : list of str
    importances : ndarray of shape (len(names),)
        The standard deviation of each column's contributions over X, as a share of their sum.
    values, ranks : ndarray of shape (n_rows, len(names))
        The contributions that are drawn, and the rank of each row's number, from 0 to 1. It is NaN
        for a level or a missing value.
    x_label : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> ImportanceDisplay.from_estimator(GaussianMLERegressor().fit(X, y), X).importances
    array([1.])
    """

    names: list[str]
    importances: Array
    values: Array
    ranks: Array
    x_label: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        parameter: str | None = None,
        background: Any = None,
        max_columns: int = 12,
        subsample: int | None = 1000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot how far each column moves the predictions, and in which direction.

        Parameters
        ----------
        estimator, parameter, background
            As for `sklearn_mle.inference.contributions`.
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        max_columns : int, default=12
        subsample : int or None, default=1000
            The most rows to draw.
        random_state : int, RandomState or None, default=0
            Chooses those rows.
        ax : matplotlib Axes, optional

        Returns
        -------
        ImportanceDisplay
        """
        check_count(max_columns, "max_columns")
        sample, given = _read(estimator, X)
        found = contributions(estimator, sample.X, parameter, background=background)
        deviations = found.values.std(axis=0)
        shown = np.argsort(-deviations, kind="stable")[:max_columns]
        rows = some_rows(len(sample.y), subsample, random_state)
        names, drawn = [found.names[place] for place in shown], sample.take(rows).X
        ranks = np.full((len(rows), len(names)), np.nan)
        for own, name in zip(ranks.T, names):
            if (feature := _feature(drawn, given, name)) is not None and feature.kind != "levels":
                own[:] = rankdata(feature.values, nan_policy="omit") - 0.5
                own /= max(np.isfinite(own).sum(), 1)
        return cls(
            names=names,
            importances=deviations[shown] / (deviations.sum() or 1),
            values=found.values[np.ix_(rows, shown)],
            ranks=ranks,
            x_label=f"Contribution to the {found.scale}",
        ).plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        return 1, 1, WIDTH, _MARGIN + _ROW * max(len(self.names), 3)

    def _draw(self, axes: list[Any]) -> None:
        (ax,), values, ranks = axes, self.values.ravel(), self.ranks.ravel()
        heights, known = jittered(np.indices(self.values.shape)[1].ravel()), ~np.isnan(ranks)
        ax.axvline(0, **REFERENCE)
        ax.scatter(values[~known], heights[~known], 7, _NEITHER, alpha=0.6, linewidths=0)
        if known.any():
            style = {"cmap": "coolwarm", "vmin": 0, "vmax": 1, "linewidths": 0}
            points = ax.scatter(values[known], heights[known], 7, ranks[known], **style)
            bar = ax.figure.colorbar(points, ax=ax, aspect=40)
            bar.set_ticks([0, 1], labels=["low", "high"])
            label(bar.ax, y="The column's value")
        shares = zip(clipped(self.names, _LONGEST_NAME), self.importances)
        _name_rows(ax, [f"{name} ({share:.0%})" for name, share in shares])
        label(ax, self.x_label)
