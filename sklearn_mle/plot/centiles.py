"""Centile curves, as on a growth chart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..data.frames import as_frame
from ..features import read_feature, read_rows, rows_at, take
from .axes import limit_height
from .bands import draw_records
from .base import MOST_PANELS, PanelDisplay, label
from .data import bounds_of, commonest, grid, some_rows, target_name


def _typical_row(X: Any) -> Any:
    """Return a row of each column's commonest level or middle value."""
    row = take(X, np.zeros(1, int))
    for position in range(np.shape(X)[1]):
        column = read_feature(X, position)
        if column.kind == "levels":
            code = commonest(column, 1)
        else:  # a value that occurs, since numbers may be labels; missing ones sort last
            known = np.count_nonzero(~np.isnan(column.values))
            column = column.as_levels()
            code = np.sort(column.values)[[known // 2]]
        row = column.written(row, code)
    return row


def _panels(X: Any, row: Any, by: str | int | None) -> Iterator[tuple[str, Any, Array]]:
    """Yield each panel's title, the row at which it holds the other columns, and its rows of X."""
    if by is None:
        yield "", row, np.arange(np.shape(X)[0])
        return
    group = read_feature(X, by, "by").as_levels()
    for code in commonest(group, MOST_PANELS):
        held = rows_at(row, [group], [np.array([code])])
        yield f"{group.name}: {group.levels[code]}", held, np.flatnonzero(group.values == code)


@dataclass(eq=False, repr=False, kw_only=True)
class CentileDisplay(PanelDisplay):
    """Quantiles of the predictive distribution along a column. Make one with `from_estimator`.

    Attributes
    ----------
    levels : list of float
    curves : dict of title to (x, quantiles)
        One for each panel. The quantiles have shape (n_points, n_levels).
    data : dict of title to (x, y)
    x_label, y_label : str
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = HeteroscedasticMLERegressor().fit(X, y)
    >>> CentileDisplay.from_estimator(model, X, y, feature="income").curves[""][1].shape
    (200, 7)
    """

    levels: list[float]
    curves: dict[str, tuple[Array, Array]]
    data: dict[str, tuple[Array, Array]]
    x_label: str
    y_label: str
    _shares_axes = True
    _panel_size = (4.6, 3.9)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: str | int = 0,
        by: str | int | None = None,
        q: Sequence[float] = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97),
        reference: Any = None,
        subsample: int | None = 3000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted model's centiles.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.predict_dist` takes.
        X : array or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            Drawn as points.
        feature : str or int, default=0
            The column of numbers or dates on the horizontal axis.
        by : str or int, optional
            A column with a panel for each level, up to the 12 commonest.
        q : sequence of float
            The levels of the curves, between 0 and 1.
        reference : one row like those of X, optional
            The values of the other columns. By default, their medians and commonest levels.
        subsample : int or None, default=3000
            The most rows to draw.
        random_state : int, RandomState or None, default=0
        ax : matplotlib Axes, or one for each panel, optional

        Returns
        -------
        CentileDisplay
        """
        sample = read_rows(X, unwrap(estimator).numbers(y))
        along, levels = read_feature(sample.X, feature), sorted(np.atleast_1d(q).tolist())
        if along.kind == "levels":
            raise ValueError(
                f"Centile curves need a feature of numbers or dates, but {along.name!r} holds "
                "levels. Pass it as by=, or use PredictionBandDisplay."
            )
        if reference is None:
            row = _typical_row(sample.X)
        else:
            row = as_frame(reference, getattr(X, "columns", ()))
        curves, data = {}, {}
        drawn = some_rows(len(sample.y), subsample, random_state)
        for title, held, rows in _panels(sample.X, row, by):
            x = grid(along, rows=rows)
            quantiles = predict_dist(estimator, rows_at(held, [along], [x])).ppf(levels)
            curves[title] = along.shown(x), quantiles
            if y is not None:
                rows = np.intersect1d(rows, drawn)
                data[title] = along.shown(along.values[rows]), bounds_of(estimator, sample.y[rows])
        names = {"x_label": along.name, "y_label": target_name(y)}
        return cls(levels=levels, curves=curves, data=data, **names).plot(ax)

    def _count(self) -> int:
        return len(self.curves)

    def _draw(self, axes: list[Any]) -> None:
        for ax, (title, (x, quantiles)) in zip(axes, self.curves.items()):
            if title in self.data:
                draw_records(ax, *self.data[title], color="0.6", zorder=1)
            for level, values in zip(self.levels, quantiles.T):
                ax.plot(x, values, color="C0", linewidth=2 if level == 0.5 else 1)
            ax.margins(x=0.08)
            label(ax, self.x_label, self.y_label, title)
        if self.data:
            needed = np.concatenate([y.ravel() for _, y in self.data.values()])
            for ax in axes:
                limit_height(ax, needed, np.vstack([ends for _, ends in self.curves.values()]))
        for ax, (x, quantiles) in zip(axes, self.curves.values()):
            self._name_curves(ax, x[-1], quantiles[-1])

    def _name_curves(self, ax: Any, x: Any, ends: Array) -> None:
        """Write each level at its curve's end if there is room: the median, then the outermost."""
        room, written = 0.03 * np.ptp(ax.get_ylim()), list[float]()
        ranked = sorted(zip(self.levels, ends), key=lambda pair: -(abs(pair[0] - 0.5) or 1))
        for level, end in ranked:
            if all(abs(end - other) > room for other in written):
                style = {"textcoords": "offset points", "va": "center", "fontsize": "x-small"}
                ax.annotate(f"{100 * level:g}", (x, end), (3, 0), color="C0", **style)
                written.append(end)
