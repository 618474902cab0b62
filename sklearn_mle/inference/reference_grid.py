"""Average a linear predictor over a balanced grid of X's values (Searle, Speed and Milliken, 1980).

The whole grid of a dozen factors would have millions of rows. But the predictor is a sum, so each
term is averaged over a small grid of its own columns.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..additive.shapley import offsets
from ..compose import Unwrapped
from ..data.columns import listed
from ..data.frames import as_number, is_frame
from ..data.text import iso_date
from ..features import Feature, coded_feature, read_features, rows_at
from ..posterior.coefficients import Posterior
from ..terms.functions import Levels, factors
from .fitted import coded_rows, linearised
from .grouping import group_terms, sources, user_names

#: A column of numbers with no more values than this gets a mean at each, without ``at``.
_FEW_VALUES = 10
#: The most means, and the most weights in the averages behind them.
_MOST_CELLS, _MOST_WEIGHTS = 2000, 50_000_000
#: How a value in ``at`` becomes a number, for each kind of column but levels.
_READERS: dict[str, Callable[[Any], float]] = {
    "number": float,
    "date": lambda value: as_number(iso_date(str(value))),
    "duration": lambda value: float(np.timedelta64(value) / np.timedelta64(1, "D")),
}


class Axis(NamedTuple):
    """A column, and the values that it takes in the grid. Those of levels are their codes."""

    feature: Feature
    values: Array

    @property
    def shown(self) -> Array:
        """The values as the user knows them."""
        if self.feature.kind == "levels":
            return np.array(self.feature.levels, object)[self.values]
        return self.feature.shown(self.values)

    @property
    def names(self) -> list[str]:
        """The values as text."""
        if self.feature.kind == "date":
            return np.datetime_as_string(self.shown, "auto").tolist()
        return [value if isinstance(value, str) else f"{value:.6g}" for value in self.shown]


def _code(feature: Feature, level: Any) -> int:
    if str(level) not in feature.levels:
        raise ValueError(
            f"at gives {feature.name!r} the level {level!r}, but in X it has the levels "
            f"{listed(list(feature.levels))}."
        )
    return feature.levels.index(str(level))


def _given_values(feature: Feature, given: Any) -> Array:
    """Return the values that ``at`` gives a column."""
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if feature.kind == "levels" and values:
        return np.array([_code(feature, level) for level in values])
    try:
        numbers = np.array(list(map(_READERS[feature.kind], values)))
    except (KeyError, TypeError, ValueError):
        numbers = np.empty(0)
    if not (numbers.size and np.isfinite(numbers).all()):
        raise ValueError(
            f"at must give {feature.name!r} one or more values of its kind: {given!r}."
        )
    return numbers


class ReferenceGrid:
    """The values of the columns behind one parameter. Those of ``cells`` get a mean each."""

    def __init__(
        self,
        inner: Unwrapped,
        model: Posterior,
        X: Any,
        index: int,
        cells: Sequence[int],
        at: Mapping[int, Any],
    ) -> None:
        self.inner, self.model, self.X, self.index, self.cells = inner, model, X, index, cells
        self.sources, self.given = sources(inner), user_names(inner)
        self._is_coded = is_frame(X) and not inner.steps and model.expander is not None
        self.pieces = model.expander.pieces_of(index) if model.expander else []
        self.offsets = offsets(model) if index == 0 else []
        #: The `Random` terms that are left at zero, since the user has not named their groups.
        self.at_zero = [
            piece.label
            for piece in self.pieces
            if piece.is_random
            and self.sources[factors(piece.functions)[0].column] not in (*cells, *at)
        ]
        parameter = model.response.family.parameters[index]
        self.terms = [
            term
            for term in group_terms(inner, model)
            if term.parameter == parameter and term.label not in self.at_zero
        ]
        columns = [column for term in self.terms for column in term.columns]
        used = self._behind([*columns, *(offset.column for offset in self.offsets)])
        if unused := [self.given[place] for place in (*cells, *at) if place not in used]:
            raise ValueError(f"The model's {parameter!r} does not depend on {listed(unused)}.")
        self.axes = {each.position: self._axis(each, at) for each in self._read(used)}
        self.shape = self._shape(cells)
        if prod(self.shape) > _MOST_CELLS:
            raise ValueError(
                f"This asks for {prod(self.shape):,} means, and the limit is {_MOST_CELLS:,}. "
                "Choose some levels with at=."
            )

    def _read(self, places: list[int]) -> list[Feature]:
        """Return some of X's columns. With no pipeline, the grid is built of coded rows."""
        if not self._is_coded:
            return read_features(self.X, places)
        frame, self.X = self.X, coded_rows(self.inner, self.X)
        schema = self.model.expander.schema
        return [coded_feature(frame, self.X, schema, at, self.given[at]) for at in places]

    def _behind(self, columns: Sequence[int]) -> list[int]:
        """Return the user's columns that some of the estimator's may depend on."""
        places: set[Any] = {self.sources[column] for column in columns}
        return list(range(len(self.given))) if None in places else sorted(places)

    def _shape(self, places: Sequence[int]) -> list[int]:
        return [len(self.axes[place].values) for place in places]

    def _is_label(self, feature: Feature, largest: float) -> bool:
        """Return whether a term or a one-hot encoder reads a column's numbers as levels."""
        read = (factor for piece in self.pieces for factor in factors(piece.functions))
        if feature.position in (self.sources[f.column] for f in read if isinstance(f, Levels)):
            return True
        names = self.inner.names() if self.inner.steps else None
        endings = f"{feature.name}_{largest:.15g}", f"{feature.name}_{largest}"
        return names is not None and any(name.endswith(endings) for name in names)

    def _axis(self, feature: Feature, at: Mapping[int, Any]) -> Axis:
        if feature.position in at:
            return Axis(feature, _given_values(feature, at[feature.position]))
        if feature.levels:
            return Axis(feature, np.arange(len(feature.levels)))
        known = feature.values[~np.isnan(feature.values)]
        if not len(distinct := np.unique(known)):
            raise ValueError(f"The column {feature.name!r} has no values in X. Give it one in at.")
        is_cell = feature.position in self.cells
        has_few_values = len(distinct) <= (_FEW_VALUES if is_cell else 2)
        if has_few_values or self._is_label(feature, distinct[-1]):
            return Axis(feature, distinct)
        if is_cell:
            raise ValueError(
                f"The column {feature.name!r} has {len(distinct):,} different values. Choose some, "
                f"as in at={{{feature.name!r}: [...]}}."
            )
        return Axis(feature, known.mean(keepdims=True))

    def _points(self, places: Sequence[int]) -> dict[int, Array]:
        """Return each column's position along its axis, at each point of their grid."""
        shape = self._shape(places)
        return dict(zip(places, np.indices(shape).reshape(len(shape), prod(shape))))

    def cell_points(self) -> dict[int, Array]:
        """Return `_points` of the cells, of which the last column varies fastest."""
        return self._points(self.cells)

    def _cell_of(self, points: Mapping[int, Array], places: Sequence[int]) -> Array:
        """Number some points by their values of those ``places`` that define cells."""
        own = [place for place in places if place in self.cells]
        return np.ravel_multi_index([points[place] for place in own], self._shape(own))

    def _varying(self, columns: Sequence[int]) -> tuple[int, ...]:
        return tuple(p for p in self._behind(columns) if len(self.axes[p].values) > 1)

    def averages(self) -> tuple[Array, Array]:
        """Return each cell's average of the parameter, and its raw gradient as a column."""
        parts = [(self._varying(term.columns), term.places) for term in self.terms]
        parts.append(((), np.array([self.model.predictor.parts[self.index].start])))
        of_offsets = [self._varying([offset.column]) for offset in self.offsets]
        grids = list(dict.fromkeys([*(places for places, _ in parts), *of_offsets]))
        points, weights, cells = self._stacked(grids)
        features = [axis.feature for axis in self.axes.values()]
        values = [axis.values[points[place]] for place, axis in self.axes.items()]
        rows = rows_at(self.X, features, values)
        coded = rows if self._is_coded else coded_rows(self.inner, self.inner.features(rows))
        count = len(self.model.response.family.parameters)
        scores = [weights if index == self.index else None for index in range(count)]
        averaged = linearised(self.model, coded).gradient(scores)
        gradients = np.zeros((len(self.model.mode), prod(self.shape)))
        for grid, places in parts:
            gradients[places] = averaged[np.ix_(places, cells[grid])]
        estimates = self.model.mode @ gradients
        for grid, offset in zip(of_offsets, self.offsets):
            estimates += (offset.values(coded) @ weights)[cells[grid]]
        return estimates, gradients

    def _stacked(self, grids: list[tuple[int, ...]]) -> tuple[dict[int, Array], Array, Any]:
        """Return the points of some grids in turn, and weights that average them, as columns.

        The third result gives, for each grid, the column of weights that belongs to each cell.
        """
        sizes = [prod(self._shape(grid)) for grid in grids]
        counts = [prod(self._shape([p for p in grid if p in self.cells])) for grid in grids]
        if sum(sizes) * max(sum(counts), len(self.given)) > _MOST_WEIGHTS:
            raise ValueError(
                f"These means are averages over {sum(sizes):,} combinations of levels. "
                "Choose some levels with at=, or pass the raw frame with no encoder."
            )
        points = {place: np.zeros(sum(sizes), int) for place in self.axes}
        weights, cells, of_cells = np.zeros((sum(sizes), sum(counts))), {}, self.cell_points()
        row = column = 0
        for grid, size, count in zip(grids, sizes, counts):
            rows = np.arange(row, row + size)
            for place, positions in (own := self._points(grid)).items():
                points[place][rows] = positions
            weights[rows, column + self._cell_of(own, grid)] = count / size
            cells[grid] = np.full(prod(self.shape), column) + self._cell_of(of_cells, grid)
            row, column = row + size, column + count
        return points, weights, cells
