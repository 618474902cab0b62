"""Basis functions of a row's coded columns, and the matrix that several of them make.

Each gives a few values per row. One with levels also says in which level's columns they belong, so
a category costs one number per row however many levels it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from ..linalg.design import is_sparse_enough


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
    shape = 1, 1

    def at(self, X: Array) -> Entries:
        return Entries(X[:, [self.column]])

    def novel(self, X: Array) -> Values:
        return 0.0


@dataclass(frozen=True)
class Gap:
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
    #: Whether a `Gap` speaks for the missing values.
    has_gaps: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.table.shape[1]

    def at(self, X: Array) -> Entries:
        return Entries(self.of(X[:, self.column]))

    def of(self, x: Array) -> Array:
        """Interpolate the table."""
        x = x if self.period is None else x % self.period
        cell = self.grid[1:-1].searchsorted(x)
        slopes = np.diff(self.table, axis=0) / np.diff(self.grid)[:, None]
        values = slopes.take(cell, axis=0)
        values *= (x - self.grid[cell])[:, None]
        values += self.table.take(cell, axis=0)
        values[np.isnan(x)] = 0
        return values

    def novel(self, X: Array) -> Values:
        return 0.0 if self.has_gaps else np.isnan(X[:, self.column]) * 1.0


@dataclass(frozen=True)
class Levels:
    """An indicator for each of a column's values, which are sorted, less any left out first."""

    column: int
    values: Array
    skipped: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values) - self.skipped, 1

    def _places(self, X: Array) -> tuple[Array, Array]:
        x = X[:, self.column]
        places = self.values[:-1].searchsorted(x)
        found = self.values[places]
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


def assemble(functions: Sequence[Functions], X: Array) -> Matrix:
    """Return the functions' columns side by side: sparse if most are levels, and else dense."""
    entries = [each.at(X) for each in functions]
    values = np.hstack([each.values for each in entries])
    starts = np.cumsum([0, *map(width, functions)])
    if (shape := (len(X), starts[-1])) == values.shape:
        return values
    places, first = np.empty(values.shape, np.int32), 0
    for start, (own, level) in zip(starts, entries):
        count = own.shape[1]
        places[:, first : first + count] = np.reshape(start + level * count, (-1, 1)) + np.arange(
            count
        )
        first += count
    pointers = np.arange(len(X) + 1) * first
    matrix = sparse.csr_array((values.ravel(), places.ravel(), pointers), shape)
    return matrix if is_sparse_enough(matrix) else matrix.toarray()
