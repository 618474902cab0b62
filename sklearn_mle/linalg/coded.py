"""A matrix whose levels stay codes, and whose curves stay places in a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from .blocks import as_slice, nonzero_span

#: The rows' moves along so many of a root's columns are found at once. Fewer rows take more.
_PANEL, _MOVES = 128, 250_000


class Part(NamedTuple):
    """Adds ``values @ table``, or without a table the values themselves, to some columns.

    A curve's values are sparse, with weights on two adjacent points of its table in each row.
    """

    columns: Array
    values: Matrix
    table: Array | None = None

    def matrix(self) -> Matrix:
        """Return what it adds."""
        return self.values if self.table is None else self.values @ self.table

    def times(self, coefficients: Array) -> Array:
        """Return its product with the coefficients of all the columns."""
        own = coefficients[as_slice(self.columns)]
        return self.values @ (own if self.table is None else self.table @ own)

    def select(self, places: Array) -> "Part":
        """Move each column to its place, and drop those whose place is negative."""
        columns = places[self.columns]
        if (kept := columns >= 0).all():
            return self._replace(columns=columns)
        if self.table is None:
            return Part(columns[kept], self.values[:, kept])
        return Part(columns[kept], self.values, self.table[:, kept])


@dataclass(frozen=True)
class Coded:
    """The sum of some parts. A row costs a few values for each term, however wide the term is."""

    parts: list[Part]
    shape: tuple[int, int]
    dtype = np.dtype(np.float64)
    __array_ufunc__ = None

    @property
    def stored(self) -> int:
        """The number of values that it keeps for each row."""
        return sum(part.values.size for part in self.parts) // self.shape[0] + 1

    def __getitem__(self, key: Any) -> Matrix:
        if not isinstance(key, tuple):
            parts = [part._replace(values=part.values[key]) for part in self.parts]
            return Coded(parts, (parts[0].values.shape[0], self.shape[1]))
        columns, places = np.arange(self.shape[1])[key[1]], np.full(self.shape[1], -1)
        places[columns] = np.arange(len(columns))
        parts = [part.select(places) for part in self.parts if places[part.columns].max() >= 0]
        chosen = Coded(parts, (self.shape[0], len(columns)))
        is_dense = all(isinstance(part.values, np.ndarray) and part.table is None for part in parts)
        return chosen.toarray() if is_dense else chosen

    def __matmul__(self, coefficients: Array) -> Array:
        # For many vectors, it pays to write the curves out.
        many = coefficients.size > len(coefficients) * len(self.parts)
        first, *others = self.merged() if many else self.parts
        result = first.times(coefficients)
        for part in others:
            # A part reaches only some columns of a triangular root, or of the terms' effects.
            used: Any = ...
            if coefficients.ndim == 2:
                used = np.s_[:, nonzero_span(coefficients[part.columns].any(axis=0))]
            result[used] += part.times(coefficients[used])
        return result

    @cached_property
    def _transposes(self) -> list[Matrix]:
        """The transposes of the parts' values. They are views, but SciPy is slow to make them."""
        return [part.values.T for part in self.parts]

    def transposed_times(self, values: Array) -> Array:
        """Return the product of the transpose with some values."""
        result = np.zeros((self.shape[1], *values.shape[1:]))
        for (columns, _, table), transpose in zip(self.parts, self._transposes):
            sums = transpose @ values
            result[columns] += sums if table is None else table.T @ sums
        return result

    def merged(self) -> list[Part]:
        """Return the same sum, with the curves written out as one dense part, which comes last."""
        apart = [part for part in self.parts if not _is_narrow(part)]
        if not (narrow := [part for part in self.parts if _is_narrow(part)]):
            return apart
        columns = np.concatenate([part.columns for part in narrow])
        return [*apart, Part(columns, np.hstack([part.matrix() for part in narrow]))]

    def changed(self, change: Callable[[Matrix, Array], Matrix]) -> "Coded":
        """Apply a function of values and their columns to each part that has no table."""
        parts = [
            Part(columns, change(values, columns) if table is None else values, table)
            for columns, values, table in self.parts
        ]
        return Coded(parts, self.shape)

    def toarray(self) -> Array:
        """Return the matrix written out."""
        result = np.zeros(self.shape)
        for part in self.parts:
            values = part.matrix()
            result[:, as_slice(part.columns)] += (
                values.toarray() if sparse.issparse(values) else values
            )
        return result


def _is_narrow(part: Part) -> bool:
    """Return whether a part is plain columns or a curve, and not a factor's levels."""
    return sparse.issparse(part.values) == (part.table is not None)


def parts_of(X: Matrix) -> list[Part]:
    """Return the parts of any matrix."""
    return X.parts if isinstance(X, Coded) else [Part(np.arange(X.shape[1]), X)]


def dense_variances(intercept: Array, slopes: Sequence[tuple[Matrix, Array]]) -> Values:
    """Return the squared length of each row of ``intercept + sum(X @ root)``, over the slopes.

    A root is nearly triangular, so a narrow panel of its columns reaches only some of X's.
    """
    if not slopes:
        return intercept @ intercept
    parts = [
        (part.matrix(), root[as_slice(part.columns)])
        for X, root in slopes
        for part in (X.merged() if isinstance(X, Coded) else parts_of(X))
    ]
    # The columns that move no slope, such as another parameter's, move every row alike.
    is_used = np.any([root.any(axis=0) for _, root in slopes], axis=0)
    variances = np.full(slopes[0][0].shape[0], intercept[~is_used] @ intercept[~is_used])
    used, length = np.flatnonzero(is_used), max(_PANEL, _MOVES // max(len(variances), 1))
    for start in range(0, len(used), length):
        panel = as_slice(used[start : start + length])
        terms = (_reached(values, root[:, panel], len(parts) == 1) for values, root in parts)
        moves = reduce(iadd, terms)
        moves += intercept[panel]
        variances += np.einsum("ij,ij->i", moves, moves)
    return variances


def _reached(values: Matrix, panel: Array, by_column: bool) -> Array:
    """Return ``values @ panel``, perhaps in long columns, down which NumPy runs faster."""
    if not isinstance(values, np.ndarray):
        return values @ panel
    used = nonzero_span(panel.any(axis=1))
    return (panel[used].T @ values[:, used].T).T if by_column else values[:, used] @ panel[used]


def sparse_variances(X: Matrix, root: Any) -> Iterator[Array]:
    """Yield each part's share of the rows' variances, under a sparse root of the covariance."""
    for columns, values, table in parts_of(X):
        if not (own := root[as_slice(columns)]).nnz:
            continue
        if table is None:
            yield (sparse.csr_array(values) @ own).power(2).sum(axis=1)
        else:
            own = table @ own
            yield (values * (values @ (own @ own.T))).sum(axis=1)
