"""Basis functions of a row's coded columns, and the matrix that several of them make.

Each gives a few values per row. One with levels also says in which level's columns they belong, so
a category costs one number per row however many levels it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from ..data.clocks import local
from ..linalg.coded import Coded, Part
from ..linalg.design import is_sparse_enough

#: A curve's columns are written out, unless there are more than these, and more rows.
_FEW_COLUMNS, _FEW_ROWS = 4, 10_000
#: The bins of the table that finds a value's cell, for each cell of the grid.
_BINS_PER_CELL = 8


def _cells_of(grid: Array, x: Array) -> Array:
    """Return the number of a grid's inner points that lie below each value.

    A binary search mispredicts half of its branches. So many values are first looked up in a table
    of equal bins (Chen and Asau, 1974), and only those that it misplaces are searched for.
    """
    inner, count = grid[1:-1], _BINS_PER_CELL * len(grid)
    if not len(inner):
        return np.zeros(len(x), np.intp)
    if len(x) < count:
        return inner.searchsorted(x)
    edges, step = np.linspace(inner[0], max(inner[-1], grid[2]), count, retstep=True)
    with np.errstate(invalid="ignore", over="ignore"):  # any bin will do for NaN and far values
        bins = ((x - inner[0]) / step).astype(np.intp)
    cell = inner.searchsorted(edges).take(bins, mode="clip")
    ends = np.concatenate([[-np.inf], inner, [np.inf]])
    misplaced = np.flatnonzero(~((ends.take(cell) < x) & (x <= ends[1:].take(cell))))
    cell[misplaced] = inner.searchsorted(x[misplaced])
    return cell


class Entries(NamedTuple):
    """Values of shape (rows, k), and the level of each row."""

    values: Array
    level: Values = 0


class Functions(Protocol):
    """A set of basis functions."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of levels, and of functions in each."""

    def at(self, X: Array) -> Entries:
        """Evaluate them. They are zero where `novel` is not."""

    def novel(self, X: Array) -> Values:
        """Return 1 for each row whose value they do not know, such as a new level, and else 0."""


@dataclass(frozen=True)
class Number:
    """A column as it is."""

    column: int
    #: In an interaction: the mean of its two values, if it has only two.
    middle: float = field(default=0.0, compare=False)
    shape = 1, 1

    def at(self, X: Array) -> Entries:
        return Entries(X[:, [self.column]])

    def novel(self, X: Array) -> Values:
        return 0.0


@dataclass(frozen=True)
class Missing:
    """Whether a column is missing."""

    column: int
    shape = 1, 1

    def at(self, X: Array) -> Entries:
        return Entries(np.isnan(X[:, [self.column]]) * 1.0)

    def novel(self, X: Array) -> Values:
        return 0.0


@dataclass(frozen=True)
class Curves:
    """Functions of one column, tabulated on a fine grid. They are straight beyond it."""

    column: int
    grid: Array
    #: Of shape (grid, functions).
    table: Array
    period: float | None = None
    #: Whether a `Missing` gives the missing values an effect.
    has_missing: bool = False
    #: For a cycle in a date: the time zone whose clock it follows.
    zone: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.table.shape[1]

    def at(self, X: Array) -> Entries:
        return Entries(self.of(X[:, self.column]))

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """How much the grid and the table rise over each cell."""
        return np.diff(self.grid), np.diff(self.table, axis=0)

    def _cells(self, x: Array) -> tuple[Array, Array]:
        """Return the cell of the grid that each value is in, and how far along it."""
        x = np.ascontiguousarray(x) if self.period is None else local(x, self.zone) % self.period
        cell = _cells_of(self.grid, x)
        return cell, (x - self.grid.take(cell)) / self._steps[0].take(cell)

    def of(self, x: Array) -> Array:
        """Interpolate the table."""
        cell, fraction = self._cells(x)
        values = self._steps[1].take(cell, axis=0)
        values *= fraction[:, None]
        values += self.table.take(cell, axis=0)
        values[np.isnan(x)] = 0
        return values

    def interpolation(self, x: Array) -> Matrix:
        """Return the sparse matrix whose product with the table is `of`."""
        cell, fraction = self._cells(x)
        weights, points = np.empty((len(x), 2)), np.empty((len(x), 2), np.int32)
        weights[:, 0], weights[:, 1] = 1 - fraction, fraction
        points[:, 0], points[:, 1] = cell, cell + 1
        weights[np.isnan(x)] = 0
        return _sparse_rows(weights, points, len(self.grid))

    def total(self, x: Array, weight: Array) -> Array:
        """Return the weighted sum of `of`, over values that are not missing."""
        if len(self.grid) == 2 and (total := weight.sum()):  # a line's mean is at the mean
            return total * self.of(np.array([weight @ x / total]))[0]
        cell, fraction = self._cells(x)
        whole, along = (
            np.bincount(cell, w, len(self.grid) - 1) for w in (weight, weight * fraction)
        )
        return whole @ self.table[:-1] + along @ self._steps[1]

    def novel(self, X: Array) -> Values:
        return 0.0 if self.has_missing else np.isnan(X[:, self.column]) * 1.0


@dataclass(frozen=True)
class Levels:
    """An indicator for each of a column's values, which are sorted, less any left out first."""

    column: int
    values: Array
    skipped: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) - self.skipped, 1

    @cached_property
    def _are_codes(self) -> bool:
        return np.array_equal(self.values, np.arange(len(self.values)))

    def _places(self, X: Array) -> tuple[Array, Array]:
        """Return each row's place among the values, and whether its value is really there."""
        x, values = X[:, self.column], self.values
        if self._are_codes:  # which need no search
            places = np.fmin(np.fmax(x, 0), len(values) - 1).astype(np.intp)
            return places, places == x
        places = values[:-1].searchsorted(x)
        found = values[places]
        return places, (found == x) | np.isnan(found) & np.isnan(x)

    def at(self, X: Array) -> Entries:
        places, known = self._places(X)
        kept = known & (places >= self.skipped)
        return Entries(kept[:, None] * 1.0, (places - self.skipped) * kept)

    def novel(self, X: Array) -> Values:
        return 1.0 - self._places(X)[1]


@dataclass(frozen=True)
class Product:
    """Each function of one set times each of another."""

    left: Functions
    right: Functions

    @property
    def shape(self) -> tuple[int, int]:
        (a, b), (c, d) = self.left.shape, self.right.shape
        return a * c, b * d

    def at(self, X: Array) -> Entries:
        left, right = self.left.at(X), self.right.at(X)
        values = left.values[:, :, None] * right.values[:, None]
        return Entries(values.reshape(len(X), -1), left.level * self.right.shape[0] + right.level)

    def novel(self, X: Array) -> Values:
        return np.maximum(self.left.novel(X), self.right.novel(X))


def width(functions: Functions) -> int:
    """Return the number of columns that some functions make."""
    return functions.shape[0] * functions.shape[1]


def factors(functions: Functions) -> list[Any]:
    """Return the functions of single columns that these are the product of."""
    if isinstance(functions, Product):
        return factors(functions.left) + factors(functions.right)
    return getattr(functions, "factors", [functions])


def stored(functions: Functions) -> int:
    """Return about the number of values that some functions keep for each of many rows."""
    count = functions.shape[1]
    return min(count, _FEW_COLUMNS) if isinstance(functions, Curves) else count


def _sparse_rows(values: Array, places: Array, count: int) -> Matrix:
    """Return a sparse matrix of ``count`` columns, with as many values in each row."""
    pointers = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return sparse.csr_array((values.ravel(), places.ravel(), pointers), (len(values), count))


def _by_level(functions: Sequence[Functions], X: Array) -> Matrix:
    """Return the columns of functions that have levels, side by side."""
    entries = [each.at(X) for each in functions]
    starts = np.cumsum([0, *map(width, functions)])
    places = [
        (start + level * own.shape[1])[:, None] + np.arange(own.shape[1])
        for start, (own, level) in zip(starts, entries)
    ]
    values = np.hstack([each.values for each in entries])
    return _sparse_rows(values, np.hstack(places).astype(np.int32), starts[-1])


def assemble(functions: Sequence[Functions], X: Array) -> Matrix:
    """Return the functions' columns side by side: coded where that is quicker, and else dense."""
    parts, written, with_levels = [], [], []
    stop = 0
    for each in functions:
        columns = np.arange(stop, stop + width(each))
        stop += len(columns)
        if each.shape[0] > 1:
            with_levels.append((columns, each))
        elif isinstance(each, Curves) and len(columns) > _FEW_COLUMNS and len(X) > _FEW_ROWS:
            parts.append(Part(columns, each.interpolation(X[:, each.column]), each.table))
        else:
            written.append((columns, each.at(X).values))
    if with_levels:
        places, levelled = zip(*with_levels)
        columns = np.concatenate(places)
        levels = _by_level(levelled, X)
        if is_sparse_enough(levels):
            parts.append(Part(columns, levels))
        else:
            written.append((columns, levels.toarray()))
    if not written:
        return Coded(parts, (len(X), stop))
    places, blocks = zip(*written)
    columns = np.concatenate(places)
    if parts:  # a few columns are quicker to join and to multiply if each is contiguous
        values = np.concatenate([block.T for block in blocks]).T
        return Coded([Part(columns, values), *parts], (len(X), stop))
    values = np.hstack(blocks)
    return values[:, np.argsort(columns)] if with_levels else values
