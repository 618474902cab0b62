"""Prediction bands over the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..compose import predict_dist, unwrap
from ..distributions import Distribution
from ..features import read_feature, read_rows, rows_at
from ..inference import estimate
from .axes import jittered, limit_height, log_axis, name_levels, room_for
from .base import HEIGHT, WIDTH, Display, label, percent
from .data import bounds_of, centre, grid, some_rows, target_name

#: The points along a band.
_POINTS = 300
#: Matplotlib's first colour, of which the bands are tints.
_BLUE = np.array([0.12, 0.47, 0.71])


@dataclass(eq=False, repr=False, kw_only=True)
class PredictionBandDisplay(Display):
    """Prediction intervals, drawn over the data. Make one with `from_estimator`.

    If X has one column, the intervals are bands along it. Otherwise each row has its own bar.

    Attributes
    ----------
    x, centre : ndarray of shape (n_points,)
        The position and the predicted median (the mean, for counts) of each interval.
    intervals : dict of coverage to ndarray of shape (n_points, 2)
    joined : bool
        Whether the intervals form bands.
    data : (x, y) or None
    x_label, y_label, centre_label : str
    levels : tuple of str
        If the feature is a category, the name of each whole value of x.
    uncertainty : dict of confidence to ndarray of shape (n_points, 2)
        The interval of the centre itself, if it was asked for.
    log_x : bool
    ax_, figure_

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = HeteroscedasticMLERegressor().fit(X, y)
    >>> PredictionBandDisplay.from_estimator(model, X, y).ax_.get_xlabel()
    'income'
    """

    x: Array
    centre: Array
    intervals: dict[float, Array]
    joined: bool
    data: tuple[Array, Array] | None
    x_label: str
    y_label: str
    centre_label: str
    levels: tuple[str, ...] = ()
    uncertainty: dict[float, Array] = field(default_factory=dict)
    log_x: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: str | int | None = None,
        coverage: float | Sequence[float] = (0.5, 0.9),
        confidence: float | None = None,
        log_x: bool = False,
        observed: bool = True,
        subsample: int | None = 1000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted model's intervals.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `sklearn_mle.predict_dist` takes.
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, 2) for intervals, optional
        feature : str or int, optional
            The column of X on the horizontal axis. It may hold numbers, dates or levels. By default
            the only one, or else the prediction.
        coverage : float or sequence of float, default=(0.5, 0.9)
        confidence : float, optional
            Also draw this interval of the centre itself, from `sklearn_mle.inference.estimate`.
        log_x : bool, default=False
            Make the horizontal axis logarithmic, as for doses.
        observed : bool, default=True
            Show what would be recorded, after censoring and truncation, as the data is.
        subsample : int or None, default=1000
            The most rows to draw.
        random_state : int, RandomState or None, default=0
            Chooses those rows.
        ax : matplotlib Axes, optional

        Returns
        -------
        PredictionBandDisplay
        """
        sample = read_rows(X, unwrap(estimator).numbers(y))
        shape = np.shape(sample.X)
        sample = sample.take(some_rows(shape[0], subsample, random_state))
        alone = shape[1:] == (1,)
        feature = 0 if feature is None and alone else feature
        column = None if feature is None else read_feature(sample.X, feature)
        if log_x and not (column and column.kind == "number" and np.nanmin(column.values) > 0):
            raise ValueError("log_x needs a feature whose values are all positive numbers.")
        rows, points = sample.X, None
        if column and alone and np.isfinite(column.values).all():
            points = grid(column, _POINTS, spaced=np.geomspace if log_x else np.linspace)
            rows = rows_at(sample.X, [column], [points])
        distribution = predict_dist(estimator, rows, observed=observed)
        middle, name = centre(estimator, rows, distribution)
        x, levels = (middle, ()) if column is None else (column.shown(column.values), column.levels)
        x = jittered(x) if levels else x
        coverages = sorted(np.atleast_1d(coverage).tolist(), reverse=True)
        uncertainty = {}
        if confidence is not None:
            quantity = name if name == "mean" else Distribution.median
            found = estimate(estimator, rows, quantity, confidence, observed=observed).columns
            uncertainty[confidence] = np.column_stack([found["lower"], found["upper"]])
        return cls(
            x=x if column is None or points is None else column.shown(points),
            centre=middle,
            intervals={level: distribution.interval(level) for level in coverages},
            joined=points is not None and not levels,
            data=None if y is None else (x, bounds_of(estimator, sample.y)),
            x_label=f"Predicted {name}" if column is None else column.name,
            y_label=target_name(y),
            centre_label=name,
            levels=levels,
            uncertainty=uncertainty,
            log_x=log_x,
        ).plot(ax)

    def _size(self) -> tuple[int, int, float, float]:
        return 1, 1, WIDTH, HEIGHT + room_for(self.levels)

    def _draw(self, axes: list[Any]) -> None:
        (ax,) = axes
        once = len(self.x) == len(self.levels)  # each level has one interval, drawn as a box
        draw = ax.fill_between if self.joined else ax.vlines
        # Opaque tints, since overlapping bars would add up to the darkness of a narrower band.
        for tint, (level, ends) in enumerate(self.intervals.items(), start=1):
            color = 1 - (1 - _BLUE) * 0.5 * tint / len(self.intervals)
            style = {"color": color, "label": f"{percent(level)} interval", "zorder": 1}
            if once:
                ax.bar(self.x, ends[:, 1] - ends[:, 0], bottom=ends[:, 0], **style)
            else:
                draw(self.x, *ends.T, **style)
        for level, ends in self.uncertainty.items():
            name = f"{percent(level)} interval of the {self.centre_label}"
            draw(self.x, *ends.T, color="C1", alpha=0.6, label=name, zorder=1.2)
        if self.log_x:
            log_axis(ax)
        dashes = {"linestyle": "", "marker": "_", "markersize": 20 if once else 4}
        style = {} if self.joined else dashes
        ax.plot(self.x, self.centre, color="C0", label=self.centre_label, **style)
        if self.data is not None:
            draw_records(ax, *self.data)
        needed = np.quantile(self.centre, [0.02, 0.98]) if self.data is None else self.data[1]
        limit_height(ax, needed, np.hstack(list(self.intervals.values())[:1]))
        if self.levels:
            name_levels(ax, self.levels)
        label(ax, self.x_label, self.y_label)
        ax.legend(edgecolor="white", fontsize="small")


def draw_records(ax: Any, x: Array, y: Array, **changes: Any) -> None:
    """Draw exact values as dots, intervals as lines, and open ones as arrowheads."""
    lower, upper = (y, y) if y.ndim == 1 else y.T
    style = {"color": "0.15", "alpha": 0.7, "zorder": 3} | changes
    marks = [
        (lower == upper, lower, "o", "data"),
        (np.isinf(upper) & np.isfinite(lower), lower, "^", "at least"),
        (np.isinf(lower) & np.isfinite(upper), upper, "v", "at most"),
    ]
    for rows, values, marker, name in marks:
        if rows.any():
            size = 9 if marker == "o" else 20
            ax.scatter(x[rows], values[rows], size, marker=marker, label=name, lw=0, **style)
    if (rows := (lower < upper) & np.isfinite(lower) & np.isfinite(upper)).any():
        ax.vlines(x[rows], lower[rows], upper[rows], linewidth=0.7, label="between", **style)
