"""The slope of a linear predictor in one column, in every row that there could be.

Curves are straight between the points of their grids, and the other columns that multiply them
have levels or level off. So the least slope is found among finitely many rows, and at each of those
it is linear in the coefficients.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Matrix
from ..linalg.design import dense
from .functions import Curves, Functions, Levels, Missing, Number, Product, assemble, factors

#: Columns, each with any period, whose values are tried in every combination.
_Inputs = frozenset[tuple[int, float | None]]


def follows(functions: Functions, column: int) -> bool:
    """Return whether some functions change with a column's value, and not only with its absence."""
    return any(f.column == column and not isinstance(f, Missing) for f in factors(functions))


def obstacle(functions: Functions, column: int) -> str | None:
    """Return why the slope of functions that follow a column cannot be bounded, if it cannot."""
    own, *again = (f for f in factors(functions) if f.column == column)
    others = [f for f in factors(functions) if f.column != column]
    if again or not isinstance(own, Number | Curves):
        return "is neither a line nor a curve in it"
    if isinstance(own, Curves) and own.period is not None:
        return "is a cycle"
    if not all(isinstance(other, Curves | Levels | Missing) for other in others):
        return "multiplies it by a number of any size, which a Smooth of both columns would not"
    return None


class _Share(NamedTuple):
    """What one piece adds to the slope: ``rises @ coefficients[columns] @ multipliers.T``."""

    #: The slope of each of its functions of the column, in each cell of a common grid.
    rises: Array
    #: Its expanded columns, with a row for each of those functions.
    columns: Array
    #: What multiplies them, at each combination of the other columns' values.
    multipliers: Matrix

    def slopes(self, coefficients: Array) -> Array:
        return (self.multipliers @ (self.rises @ coefficients[self.columns]).T).T

    def gradients(self, cells: Array, combinations: Array) -> Array:
        return self.rises[cells, :, None] * dense(self.multipliers[combinations])[:, None]


@dataclass(frozen=True)
class Slope:
    """One parameter's slope in a column, with the sign that makes it non-negative."""

    parameter: int
    #: Pieces are in one group if they share other columns. So each group has its own worst case.
    groups: Sequence[Sequence[_Share]]

    @classmethod
    def of(
        cls, parameter: int, column: int, sign: int, pieces: Sequence[tuple[Functions, Array]]
    ) -> "Slope":
        """Return the slope of some functions, each given with its expanded columns."""
        every = [f for functions, _ in pieces for f in factors(functions)]
        grids = [f.grid for f in every if f.column == column and isinstance(f, Curves)]
        grid = np.unique(np.concatenate(grids)) if grids else np.arange(2.0)
        groups: dict[_Inputs, list[_Share]] = {}
        inputs = [_inputs(functions, column) for functions, _ in pieces]
        for own, (functions, columns) in zip(inputs, pieces):
            widest = max((each for each in inputs if own <= each), key=len) if own else own
            share = _share(functions, columns, column, grid, _combinations(widest, every))
            groups.setdefault(widest, []).append(share._replace(rises=sign * share.rises))
        return cls(parameter, list(groups.values()))

    @property
    def columns(self) -> Array:
        """The expanded columns that it depends on."""
        return np.concatenate([share.columns.ravel() for group in self.groups for share in group])

    @property
    def sign(self) -> float | None:
        """The sign that its coefficient must have, if it is a single plain slope."""
        (share, *_), *_ = self.groups
        is_single = len(self.columns) == share.rises.size == share.multipliers.shape[0] == 1
        return np.sign(share.rises.item()) if is_single else None

    def survives_winsorising(self, n_plain: int) -> bool:
        """Return whether it holds even if a scale or shape winsorises so many first columns."""
        return not self.parameter or self.sign is not None or self.columns.min() >= n_plain

    def violations(self, coefficients: Array) -> Array:
        """Return its gradient in the expanded columns' coefficients, where it is most negative."""
        tables: list[Any] = [sum(s.slopes(coefficients) for s in group) for group in self.groups]
        cells, *combinations = np.hstack([*_worst_rows(tables)])
        gradients = np.zeros((len(cells), len(coefficients)))
        for group, chosen in zip(self.groups, combinations) if len(cells) else ():
            for share in group:
                gradients[:, share.columns] += share.gradients(cells, chosen)
        return gradients


def _troughs(values: Array) -> Array:
    """Mark the local minima that are negative. To lift those lifts their neighbours too."""
    padded = np.concatenate([[0], values, [0]])
    return (values < 0) & (values <= padded[:-2]) & (values < padded[2:])


def _worst_rows(tables: list[Array]) -> Iterator[Array]:
    """Yield the cases with the most negative slopes, along the cells and each group's combinations.

    A case is a column, of a cell and then a combination for each group.
    """
    least = [table.min(axis=1) for table in tables]
    total = np.sum(least, axis=0)
    cases = np.array([np.arange(len(total)), *(table.argmin(axis=1) for table in tables)])
    yield cases[:, _troughs(total)]
    for group, (table, own) in enumerate(zip(tables, least), 1):
        slopes = table + (total - own)[:, None]
        others = cases[:, slopes.argmin(axis=0)]
        others[group] = np.arange(table.shape[1])
        yield others[:, _troughs(slopes.min(axis=0))]


def _input(functions: Any) -> tuple[int, float | None]:
    return functions.column, getattr(functions, "period", None)


def _inputs(functions: Functions, column: int) -> _Inputs:
    return frozenset(_input(f) for f in factors(functions) if f.column != column)


def _combinations(inputs: _Inputs, every: Sequence[Any]) -> Array:
    """Return coded rows with those inputs at every corner and level, new and missing ones too."""
    X = np.zeros((1, max(f.column for f in every) + 1))
    for each in sorted(inputs, key=str):
        own = [f for f in every if _input(f) == each and not isinstance(f, Missing)]
        known = np.hstack([0, *(f.grid if isinstance(f, Curves) else f.values for f in own)])
        values = np.unique(np.append(known, [np.nanmax(known) + 1, np.nan]))
        X = X.repeat(len(values), axis=0)
        X[:, each[0]] = np.resize(values, len(X))
    return X


def _share(functions: Functions, columns: Array, column: int, grid: Array, X: Array) -> _Share:
    parts = factors(functions)
    place = [part.column for part in parts].index(column)
    # A product's columns run through its levels, and within each through its factors' functions.
    columns = columns.reshape(functions.shape[0], *(part.shape[1] for part in parts))
    columns = np.moveaxis(columns, 1 + place, 0).reshape(parts[place].shape[1], -1)
    own, rises = parts.pop(place), np.ones((len(grid) - 1, 1))
    if isinstance(own, Curves):
        cells = own.grid[1:-1].searchsorted(grid[:-1], "right")
        rises = (np.diff(own.table, axis=0) / np.diff(own.grid)[:, None])[cells]
    parts = [replace(p, zone=None) if isinstance(p, Curves) else p for p in parts]  # as on its grid
    multipliers = assemble([reduce(Product, parts)], X) if parts else np.ones((len(X), 1))
    return _Share(rises, columns, multipliers)
