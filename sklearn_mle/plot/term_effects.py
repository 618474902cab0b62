"""What each term adds to a parameter's predictor, on a grid of the columns behind it."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..features import Feature, read_feature, rows_at
from ..inference.fitted import coded_rows, linearised
from ..inference.grouping import Term, plain_label, sources, user_names
from ..inference.missing import missing_indicators
from ..inference.uncertainty import Uncertainty
from ..terms.base import Linearised
from ..terms.calendar import Calendar
from ..terms.functions import Levels, factors
from ..terms.seasons import PERIODS
from .data import POINTS, commonest, grid
from .scales import Scale

#: The most levels of a factor alone, and of one that gives each level a curve.
_MOST_LEVELS, _MOST_CURVES = 15, 6
#: The points along each side of a surface.
_SIDE = 30
#: The days after which a unit of the calendar repeats, unless that takes a year.
_REPEATS = {"hour": 1.0, "weekday": 7.0, "weekend": 7.0}


class Effect(NamedTuple):
    """One term's effect on the link scale, less its average over the rows."""

    label: str
    #: The standard deviation of the effect over the rows.
    strength: float
    #: One or two columns, numbers first, and the values of each. Those of levels are their codes.
    features: list[Feature]
    grids: list[Array]
    #: With an axis for each column. A surface's limits are NaN.
    values: Array
    lower: Array
    upper: Array
    #: For each column, its axis, and the rows' values. Those of a cycle are moved into the first.
    scales: list[Scale]
    rows: list[Array]
    title: str
    #: For curves whose term has an effect of a missing value: that effect and its limits, of shape
    #: (3, curves).
    missing: Array | None = None


class TermEffects:
    """The effects of one parameter's terms, over some rows."""

    def __init__(self, uncertainty: Uncertainty, X: Any, index: int) -> None:
        self.uncertainty, self.model, self.inner = uncertainty, uncertainty.model, uncertainty.inner
        self.X, self.index = X, index
        self.given, self.sources = user_names(self.inner), sources(self.inner)
        self.features = self.inner.features(X)
        self.rows, count = self._linearised(self.features), np.shape(X)[0]
        #: The gradient of the parameter's average over the rows, as a column.
        self.average = self._gradients(self.rows, np.full((count, 1), 1 / count))

    def _linearised(self, features: Any) -> Linearised:
        return linearised(self.model, coded_rows(self.inner, features))

    def _gradients(self, rows: Linearised, weights: Array) -> Array:
        count = len(self.model.response.family.parameters)
        return rows.gradient([weights * (index == self.index) for index in range(count)])

    def _values(self, rows: Linearised, term: Term) -> Array:
        own = np.zeros(len(self.model.mode))
        own[term.places] = self.model.mode[term.places]
        return rows.jacobian_times(self.index, own) - own @ self.average

    def strength(self, term: Term) -> float:
        """Return the standard deviation of a term's effect."""
        return float(self._values(self.rows, term).std())

    def names(self, term: Term) -> list[str]:
        """Return the user's columns that a term depends on."""
        places = (self.sources[column] for column in term.columns)
        return [self.given[place] for place in places if place is not None]

    def _axis(self, term: Term, column: int, feature: Feature) -> tuple[Feature, float | None]:
        """Return a column as the term reads it, and the period of its cycle if it has one."""
        pieces = self.model.expander.pieces if self.model.expander else ()
        parts = [
            factor
            for piece in pieces
            for factor in factors(piece.functions)
            if piece.label == term.label and factor.column == column
        ]
        is_binary = len(np.unique(feature.values[~np.isnan(feature.values)])) <= 2
        if is_binary or any(isinstance(factor, Levels) for factor in parts):
            return feature.as_levels(), None
        periods = [factor.period for factor in parts if getattr(factor, "period", None)]
        periods += [
            _REPEATS.get(f.unit, PERIODS["yearly"]) for f in parts if isinstance(f, Calendar)
        ]
        return feature, max(periods, default=None)

    def effect(self, term: Term, confidence: float) -> Effect:
        """Return a term's effect along the user's columns, or else along the estimator's own."""
        places: Any = [self.sources[column] for column in term.columns]
        known = None not in places
        X, places = (self.X, places) if known else (self.features, term.columns)
        columns = dict(zip(places, term.columns))
        axes = [self._axis(term, column, read_feature(X, at)) for at, column in columns.items()]
        axes.sort(key=lambda axis: axis[0].kind == "levels")
        features = [feature for feature, _ in axes[:2]]
        is_surface = len(features) == 2 and features[1].kind != "levels"
        most = _MOST_CURVES if features[0].kind != "levels" else _MOST_LEVELS
        count = _SIDE if is_surface else POINTS
        scales, grids, seen = map(list, zip(*(_along(*axis, most, count) for axis in axes[:2])))
        held = ""
        for feature, _ in axes[2:]:  # a third column is held at its commonest value
            code = commonest(feature := feature.as_levels(), 1)
            X, held = rows_at(X, [feature], [code]), f"{held} at {feature.levels[code[0]]}"

        def on(grids: list[Array]) -> Array:
            """Return the effect and its limits, with an axis for each grid."""
            points = [values.ravel() for values in np.meshgrid(*grids, indexing="ij")]
            with warnings.catch_warnings(action="ignore"):  # those of the rows have been given
                rows = rows_at(X, features, points)
                block = self._linearised(self.inner.features(rows) if known else rows)
            found = self._values(block, term)
            ends = (
                [found * np.nan] * 2 if is_surface else self._band(block, term, found, confidence)
            )
            return np.reshape([found, *ends], (3, *map(len, grids)))

        (values, lower, upper), missing = on(grids), None
        indicated = map(missing_indicators(self.model).get, term.places)
        is_curve = features[0].kind != "levels" and not is_surface
        if is_curve and columns[features[0].position] in indicated:
            missing = on([np.array([np.nan]), *grids[1:]]).reshape(3, -1)
        return Effect(
            label=term.label + held,
            strength=self.strength(term),
            features=features,
            grids=grids,
            values=values,
            lower=lower,
            upper=upper,
            scales=scales,
            rows=seen,
            title=plain_label(self.inner, term) + held,
            missing=missing,
        )

    def _band(self, points: Linearised, term: Term, values: Array, confidence: float) -> Any:
        """Return the ends of the interval of a term's effect, which has these values at points."""
        gradients = self._gradients(points, np.eye(len(values))) - self.average
        contrasts = np.zeros_like(gradients)
        contrasts[term.places] = gradients[term.places]
        return self.uncertainty.interval(contrasts, values, confidence)


def _along(
    feature: Feature, period: float | None, most_levels: int, count: int
) -> tuple[Scale, Array, Array]:
    """Return a column's scale, its grid, and where the rows lie along that."""
    if feature.kind == "levels":
        return Scale(), commonest(feature, most_levels), feature.values
    scale = Scale.of(feature) if period is None else Scale()
    values = grid(feature, count, spaced=scale.spaced)
    if period is None or np.ptp(values) <= period:
        return scale, values, feature.values
    # One cycle is enough. Whole days or months say nothing of the times between them.
    cycle = np.linspace(0, period, count if count < POINTS else 2 * count)  # all of a year's days
    cycle = cycle if (np.diff(values) % 1).any() else np.unique(np.floor(cycle))
    return scale, values[0] + cycle, values[0] + (feature.values - values[0]) % period
